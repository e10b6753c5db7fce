package workdir

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
)

// Owner is whose the unpacked files are to be.
type Owner struct{ UID, GID int }

// Unpack fills an empty folder, in which nobody else may write meanwhile. With a nil owner the files are the caller's.
func Unpack(ctx context.Context, archive io.Reader, folder string, owner *Owner) error {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	buffer := make([]byte, 256<<10)
	return read(archive, func(header *tar.Header, content io.Reader) error {
		if err := errors.Join(ctx.Err(), create(root, header, content, buffer)); err != nil || owner == nil {
			return err
		}
		return root.Lchown(header.Name, owner.UID, owner.GID)
	})
}

func create(root *os.Root, header *tar.Header, content io.Reader, buffer []byte) error {
	switch mode := writable(header.FileInfo().Mode()); header.Typeflag {
	case tar.TypeDir:
		return root.Mkdir(header.Name, mode)
	case tar.TypeSymlink:
		return root.Symlink(header.Linkname, header.Name)
	default:
		file, err := root.OpenFile(header.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
		if err != nil {
			return err
		}
		_, err = io.CopyBuffer(struct{ io.Writer }{file}, content, buffer) // A file would copy through a small buffer of its own.
		return errors.Join(err, file.Close())
	}
}

// writable returns the permissions of a mode, with all that its owner needs to change the file.
func writable(mode fs.FileMode) fs.FileMode {
	if mode.IsDir() {
		return mode.Perm() | 0o700
	}
	return mode.Perm() | 0o600
}
