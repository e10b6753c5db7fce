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
	// hasIgnored means that a rule has left something out.
	hasIgnored bool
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

// IsAllIgnored reports whether the ignore files have left no other file than themselves.
func (f *Folder) IsAllIgnored() bool {
	return f.hasIgnored && !slices.ContainsFunc(f.headers, func(h *tar.Header) bool {
		return h.Typeflag != tar.TypeDir && path.Base(h.Name) != gitIgnoreFile && path.Base(h.Name) != ownIgnoreFile
	})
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
		if !isPlain || entry.Name() == ".git" {
			continue
		}
		if rules.ignores(filepath.Join(folder, entry.Name()), entry.IsDir()) {
			f.hasIgnored = true
			continue
		}
		header, err := f.headerOf(path.Join(name, entry.Name()), entry)
		if err != nil {
			return err
		}
		f.headers, f.Bytes = append(f.headers, header), f.Bytes+header.Size
		if most := f.limits.GetWorkdirFiles(); len(f.headers) > int(most) {
			files := func(count int64) string { return humanize.Comma(count) + " files" }
			return f.tooLarge(files(int64(most))+", where the count has stopped", func(*tar.Header) int64 { return 1 }, files)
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
		header.Linkname = f.portableTarget(name, header.Linkname)
	}
	return header, err
}

// portableTarget makes a link's target relative if it is absolute and within the folder. The copy's link would otherwise lead to the
// original. The target may reach the folder through other links, and its last parts need not exist.
func (f *Folder) portableTarget(link, target string) string {
	if !filepath.IsAbs(target) {
		return target
	}
	parts := strings.Split(target, "/")
	for end := 2; end <= len(parts); end++ {
		start, err := filepath.EvalSymlinks(strings.Join(parts[:end], "/"))
		isWithin := err == nil && strings.HasPrefix(start+"/", f.path+"/")
		if rest := parts[end:]; isWithin && !slices.Contains(rest, "..") {
			relative, _ := filepath.Rel(filepath.Join(f.path, path.Dir(link)), filepath.Join(start, filepath.Join(rest...))) // Both are absolute.
			return relative
		}
	}
	return target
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
