// Package workdir packs a folder into an archive, checks an archive, and unpacks it.
//
// An archive is a tar file of folders, files and symbolic links, in which each folder comes before what it holds. It has no times
// and no owners, so the same content always gives the same bytes. It is not compressed, so it cannot unpack to more than its size.
package workdir

import (
	"archive/tar"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/muster-sched/muster/proto/musterv1"
)

const idPrefix = "sha256:"

var idPattern = regexp.MustCompile("^" + idPrefix + "[0-9a-f]{64}$")

// IsID reports whether a job's workdir names an archive, and not a folder.
func IsID(workdir string) bool { return idPattern.MatchString(workdir) }

// ID returns that of the archive whose bytes a SHA-256 has taken.
func ID(sum hash.Hash) string { return idPrefix + hex.EncodeToString(sum.Sum(nil)) }

// FileName returns the name under which an archive is kept.
func FileName(id string) string { return strings.TrimPrefix(id, idPrefix) }

// IDOfFile is the reverse of FileName.
func IDOfFile(name string) string { return idPrefix + name }

// MaxArchiveBytes returns how large an archive may be whose files may take so many bytes. The rest is for their headers.
func MaxArchiveBytes(fileBytes int64) int64 { return fileBytes + musterv1.MaxWorkdirFiles*2048 }

// Check refuses an archive that could not be unpacked, that could write outside its folder, or whose files take more than so many bytes.
func Check(archive io.Reader, mostBytes int64) error {
	return read(archive, func(header *tar.Header, _ io.Reader) error {
		if header.Size > mostBytes {
			return errors.New("its files take more than the limit, or than the archive itself")
		}
		mostBytes -= header.Size
		return nil
	})
}

// The longest name and path that Linux takes.
const longestName, longestPath = 255, 4095

// read hands each entry of an archive to a function, with a clean name that lies in a folder which has come before. So no
// name leads through a link.
func read(archive io.Reader, visit func(*tar.Header, io.Reader) error) error {
	entries := tar.NewReader(archive)
	kinds := kinds{hashOf("."): tar.TypeDir}
	for count := 0; count <= musterv1.MaxWorkdirFiles; count++ {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if path.Clean(header.Name) == "." && header.Typeflag == tar.TypeDir {
			continue // `tar -c .` lists the folder itself.
		}
		if err := checkEntry(header, kinds); err != nil {
			return fmt.Errorf("%.200q %w", header.Name, err)
		}
		header.Name = path.Clean(header.Name)
		kinds[hashOf(header.Name)] = header.Typeflag
		if err := visit(header, entries); err != nil {
			return err
		}
	}
	return fmt.Errorf("it has more than the limit of %d files", musterv1.MaxWorkdirFiles)
}

// kinds has the type of each entry so far, by the hash of its name. The names themselves could take hundreds of MiB.
type kinds map[[sha256.Size]byte]byte

func hashOf(name string) [sha256.Size]byte { return sha256.Sum256([]byte(name)) }

func checkEntry(header *tar.Header, kinds kinds) error {
	name := path.Clean(header.Name)
	_, isKnown := kinds[hashOf(name)]
	switch {
	case !filepath.IsLocal(name) || strings.Contains("/"+header.Name+"/", "/../"):
		return errors.New("leads out of the folder")
	case header.Size < 0: // Package tar allows that of a folder, and it would make room for a sparse file.
		return errors.New("has a negative size")
	case isKnown:
		return errors.New("comes twice")
	case kinds[hashOf(path.Dir(name))] != tar.TypeDir:
		return errors.New("is not in a folder that comes before it")
	case len(path.Base(name)) > longestName || max(len(name), len(header.Linkname)) > longestPath:
		return errors.New("has too long a name")
	case header.Typeflag == tar.TypeSymlink && header.Linkname == "":
		return errors.New("is a link to nothing")
	case header.Typeflag != tar.TypeDir && header.Typeflag != tar.TypeReg && header.Typeflag != tar.TypeSymlink:
		return errors.New("is not a folder, a plain file or a symbolic link")
	}
	return nil
}
