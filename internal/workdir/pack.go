package workdir

import (
	"archive/tar"
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/muster-sched/muster/proto/musterv1"
)

// Folder is the list of what goes into one folder's archive.
type Folder struct {
	// Bytes counts those of its files.
	Bytes int64

	path    string
	headers []*tar.Header
	limits  *musterv1.Limits
}

// List looks through a folder, and reads none of its files but those that say what to leave out. It refuses a folder that is past
// the limits.
func List(folder string, limits *musterv1.Limits) (*Folder, error) {
	absolute, err := filepath.Abs(folder)
	if err != nil {
		return nil, err
	}
	f := &Folder{limits: limits}
	if f.path, err = filepath.EvalSymlinks(absolute); err != nil {
		return nil, err
	}
	outer, err := outerRules(f.path)
	if err != nil {
		return nil, err
	}
	if err := f.add(".", outer); err != nil {
		return nil, err
	}
	if f.Bytes > limits.GetWorkdirBytes() {
		size := func(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
		return nil, f.tooLarge(size(limits.GetWorkdirBytes()), func(h *tar.Header) int64 { return h.Size }, size)
	}
	return f, nil
}

// add lists what a folder within f holds.
func (f *Folder) add(name string, above ignoreRules) error {
	folder := filepath.Join(f.path, name)
	entries, err := os.ReadDir(folder)
	if err != nil {
		return err
	}
	rules, err := above.with(folder)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		isPlain := entry.Type()&^(fs.ModeDir|fs.ModeSymlink) == 0 // Sockets, pipes and devices mean nothing elsewhere.
		if !isPlain || entry.Name() == ".git" || rules.ignores(filepath.Join(folder, entry.Name()), entry.IsDir()) {
			continue
		}
		header, err := f.headerOf(path.Join(name, entry.Name()), entry)
		if err != nil {
			return err
		}
		f.headers, f.Bytes = append(f.headers, header), f.Bytes+header.Size
		if most := f.limits.GetWorkdirFiles(); len(f.headers) > int(most) {
			files := func(count int64) string { return humanize.Comma(count) + " files" }
			return f.tooLarge(files(int64(most)), func(*tar.Header) int64 { return 1 }, files)
		}
		if entry.IsDir() {
			if err := f.add(header.Name, rules); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *Folder) headerOf(name string, entry fs.DirEntry) (*tar.Header, error) {
	info, err := entry.Info()
	if err != nil {
		return nil, err
	}
	// GNU's format takes a name as bytes, whatever their encoding.
	header := &tar.Header{Name: name, Mode: int64(writable(info.Mode())), ModTime: time.Unix(0, 0), Format: tar.FormatGNU}
	switch {
	case info.IsDir():
		header.Typeflag = tar.TypeDir
	case info.Mode().IsRegular():
		header.Typeflag, header.Size = tar.TypeReg, info.Size()
	default:
		header.Typeflag = tar.TypeSymlink
		header.Linkname, err = os.Readlink(filepath.Join(f.path, name))
	}
	return header, err
}

// tooLarge names the parts at the top of the folder that have the most of something.
func (f *Folder) tooLarge(limit string, weigh func(*tar.Header) int64, format func(int64) string) error {
	const named = 5
	weights := map[string]int64{}
	for _, header := range f.headers {
		top, _, _ := strings.Cut(header.Name, "/")
		weights[top] += weigh(header)
	}
	parts := slices.SortedFunc(maps.Keys(weights), func(a, b string) int { return cmp.Or(cmp.Compare(weights[b], weights[a]), cmp.Compare(a, b)) })
	parts = parts[:min(len(parts), named)]
	for i, part := range parts {
		parts[i] = fmt.Sprintf("%s (%s)", part, format(weights[part]))
	}
	return fmt.Errorf("%s has more than the limit of %s; its largest parts are %s; name what the job does not need in a file %s",
		f.path, limit, strings.Join(parts, ", "), ownIgnoreFile)
}

// Pack writes the archive.
func (f *Folder) Pack(w io.Writer) error {
	archive, buffer := tar.NewWriter(w), make([]byte, 256<<10)
	for _, header := range f.headers {
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if header.Size > 0 {
			if err := f.copyFile(archive, header, buffer); err != nil {
				return err
			}
		}
	}
	return archive.Close()
}

// copyFile takes no more of a file than it had when it was listed, since a log may go on growing.
func (f *Folder) copyFile(w io.Writer, header *tar.Header, buffer []byte) error {
	file, err := os.Open(filepath.Join(f.path, header.Name))
	if err != nil {
		return err
	}
	defer file.Close()
	copied, err := io.CopyBuffer(w, io.LimitReader(file, header.Size), buffer)
	if err == nil && copied < header.Size {
		return fmt.Errorf("%s has changed while it was read; try again", file.Name())
	}
	return err
}
