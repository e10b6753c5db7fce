package workdir_test

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/muster-sched/muster/internal/workdir"
	"github.com/muster-sched/muster/proto/musterv1"
)

var limits = &musterv1.Limits{WorkdirBytes: 1 << 20, WorkdirFiles: 1000}

func write(t require.TestingT, folder string, files map[string]string) string {
	for name, text := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(folder, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o644))
	}
	return folder
}

func pack(t require.TestingT, path string) []byte {
	folder, err := workdir.List(path, limits)
	require.NoError(t, err)
	var archive bytes.Buffer
	require.NoError(t, folder.Pack(&archive))
	require.NoError(t, workdir.Check(bytes.NewReader(archive.Bytes()), limits.GetWorkdirBytes()))
	return archive.Bytes()
}

// packed returns the names of the files that a folder's archive has.
func packed(t require.TestingT, path string) (names []string) {
	for entries := tar.NewReader(bytes.NewReader(pack(t, path))); ; {
		header, err := entries.Next()
		if err != nil {
			slices.Sort(names)
			return names
		}
		if header.Typeflag != tar.TypeDir {
			names = append(names, header.Name)
		}
	}
}

func TestAFolderSurvivesWhole(t *testing.T) {
	long := strings.Repeat("d", 200) + "/" + strings.Repeat("f", 255)
	files := map[string]string{"run.sh": "#!/bin/sh", "a b/\"c\"\n": "1", "-ü/日本": "2", long: "3", "read-only": "4", `back\slash`: "5"}
	if os.WriteFile(filepath.Join(t.TempDir(), "\xff"), nil, 0o600) == nil { // Not every file system takes such a name.
		files["latin-\xff"] = "6"
	}
	source, target := write(t, t.TempDir(), files), t.TempDir()
	at := func(name string) string { return filepath.Join(source, name) }
	require.NoError(t, os.Chmod(at("run.sh"), 0o755|fs.ModeSetuid))
	require.NoError(t, os.Chmod(at("read-only"), 0o400))
	require.NoError(t, os.Mkdir(at("empty"), 0o555))
	require.NoError(t, syscall.Mkfifo(at("pipe"), 0o600))
	links := map[string]string{"inside": "a b", "outside": "/data/sets", "loop": "loop"}
	for name, to := range links {
		require.NoError(t, os.Symlink(to, at(name)))
	}
	archive := pack(t, source)
	require.NoError(t, workdir.Unpack(t.Context(), bytes.NewReader(archive), target, nil))

	for name, want := range files {
		got, err := os.ReadFile(filepath.Join(target, name))
		require.NoError(t, err)
		require.Equal(t, want, string(got))
	}
	for name, want := range links {
		got, err := os.Readlink(filepath.Join(target, name))
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	for name, want := range map[string]fs.FileMode{"run.sh": 0o700, "read-only": 0o600, "empty": fs.ModeDir | 0o700} {
		info, err := os.Stat(filepath.Join(target, name))
		require.NoError(t, err)
		require.Equal(t, want, info.Mode()&^0o077, name)
	}
	require.NoFileExists(t, filepath.Join(target, "pipe"))

	require.NoError(t, os.Chtimes(at("run.sh"), time.Now(), time.Now().Add(-time.Hour)))
	require.Equal(t, archive, pack(t, source), "only the content counts")
}

func TestIgnoreFilesCountWithOrWithoutARepository(t *testing.T) {
	folder := write(t, t.TempDir(), map[string]string{
		".gitignore": "\ufeff*.pt\r\n/data/\r\n.env \r\n", ".musterignore": "!small.pt\nnotes\n",
		"big.pt": "", "small.pt": "", "data/x": "", "src/data/y": "", ".env": "", "src/notes": "", "vendor/lib/.git": "", "vendor/lib/z.pt": "",
	})
	want := []string{".gitignore", ".musterignore", "small.pt", "src/data/y"}
	require.Equal(t, want, packed(t, folder))
	write(t, folder, map[string]string{".git/HEAD": "", "src/w.pt": "", "data/w.pt": ""})
	require.Equal(t, want, packed(t, folder))
	require.Equal(t, []string{"data/y"}, packed(t, filepath.Join(folder, "src")), "the repository's rules hold below its top")
	require.Equal(t, []string{"w.pt", "x"}, packed(t, filepath.Join(folder, "data")), "a folder that is asked for is not left out")
}

func TestMusterignoreHasTheLastWordAtAnyDepth(t *testing.T) {
	folder := write(t, t.TempDir(), map[string]string{
		".musterignore": ".*ignore\n!keep.pt\nbig\n!data/\ndata/*\n!data/small", ".gitignore": "data/", "sub/.gitignore": "*.pt\n!big",
		"sub/keep.pt": "", "sub/other.pt": "", "sub/big": "", "data/small": "", "data/large": "",
	})
	require.Equal(t, []string{"data/small", "sub/keep.pt"}, packed(t, folder))
}

func TestTheRepositorysExcludeFileCounts(t *testing.T) {
	top := write(t, t.TempDir(), map[string]string{
		"main/.git/info/exclude": "*.key", "main/.gitignore": "!public.key", "main/public.key": "", "main/src/a.key": "", "main/src/b": "",
		"main/.git/worktrees/w/commondir": "../..\n", "linked/.git": "gitdir: ../main/.git/worktrees/w\n", "linked/a.key": "", "linked/b": "",
	})
	require.Equal(t, []string{".gitignore", "public.key", "src/b"}, packed(t, filepath.Join(top, "main")))
	require.Equal(t, []string{"b"}, packed(t, filepath.Join(top, "main/src")))
	require.Equal(t, []string{"b"}, packed(t, filepath.Join(top, "linked")))
}

func TestAnAbsoluteLinkIntoTheFolderLeadsIntoTheCopy(t *testing.T) {
	top, copied := write(t, t.TempDir(), map[string]string{"code/src/a": "", "code2/b": ""}), t.TempDir()
	require.NoError(t, os.Symlink("code", top+"/alias"))
	want := map[string]string{ // by target
		"/code/src/a": "a", "/code": "..", "/alias/not/yet": "../not/yet", "/code/src/../src/a": "a",
		"/code2/b": top + "/code2/b", "/code/../code2": top + "/code/../code2",
	}
	linkTo := func(target string) string { return "/src/" + strings.ReplaceAll(target, "/", "-") }
	for target := range want {
		require.NoError(t, os.Symlink(top+target, top+"/code"+linkTo(target)))
	}
	require.NoError(t, workdir.Unpack(t.Context(), bytes.NewReader(pack(t, top+"/code")), copied, nil))
	for target := range want {
		got, err := os.Readlink(copied + linkTo(target))
		require.NoError(t, err)
		require.Equal(t, want[target], got)
	}
}

func TestIgnoreRulesAreThoseOfGit(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	files := map[string]string{}
	for _, folder := range []string{"", "a/", "a/a/", "a/b/", "b/", "b/a/b/"} {
		for _, name := range []string{"c", "c.py", "#d", "{c,e}", "e f"} {
			files[folder+name] = ""
		}
	}
	folder := write(t, t.TempDir(), files)
	require.NoError(t, exec.Command("git", "init", "--quiet", "--template=", folder).Run())
	part := rapid.SampledFrom([]string{
		"a", "b", "c", "*", "**", "*.py", "c*", "?", "[ab]", "[!a]", "[a-c].py", `\#d`, "#d", "{c,e}", `e\ f`, "[",
		"[[:lower:]]", "[![:digit:]b]*", "e[[:space:]]f", "[:alpha:]",
	})
	line := rapid.Custom(func(t *rapid.T) string {
		return rapid.SampledFrom([]string{"", "", "!", "/", "!/"}).Draw(t, "start") +
			strings.Join(rapid.SliceOfN(part, 1, 3).Draw(t, "parts"), "/") + rapid.SampledFrom([]string{"", "", "/", " "}).Draw(t, "end")
	})
	rapid.Check(t, func(t *rapid.T) {
		for _, name := range []string{".gitignore", "a/.gitignore"} {
			write(t, folder, map[string]string{name: strings.Join(rapid.SliceOfN(line, 0, 4).Draw(t, name), "\n")})
		}
		out, err := exec.Command("git", "-C", folder, "ls-files", "-z", "--others", "--exclude-per-directory=.gitignore").Output()
		require.NoError(t, err)
		require.ElementsMatch(t, strings.FieldsFunc(string(out), func(r rune) bool { return r == 0 }), packed(t, folder))
	})
}

func TestAFolderPastALimitNamesItsLargestParts(t *testing.T) {
	half := strings.Repeat("x", 1<<19)
	folder := write(t, t.TempDir(), map[string]string{"data/a": half, "data/b": half, "model.pt": half, "train.py": "pass"})
	_, err := workdir.List(folder, limits)
	require.ErrorContains(t, err, "limit of 1.0 MiB; its largest parts are data (1.0 MiB), model.pt (512 KiB), train.py (4 B); name what")
	for i := range 1000 {
		write(t, folder, map[string]string{fmt.Sprint("env/", i): ""})
	}
	_, err = workdir.List(folder, limits)
	require.ErrorContains(t, err, "limit of 1,000 files, where the count has stopped; its largest parts are env (998 files), data (3 files)")
}

func TestAnArchiveCannotWriteOutsideItsFolder(t *testing.T) {
	outside := t.TempDir()
	file := func(name string) *tar.Header { return &tar.Header{Typeflag: tar.TypeReg, Name: name} }
	link := &tar.Header{Typeflag: tar.TypeSymlink, Name: "link", Linkname: outside}
	for want, headers := range map[string][][]*tar.Header{
		"leads out":          {{file("../x")}, {file(outside + "/x")}, {link, file("link/../x")}},
		"is not in a folder": {{link, file("link/x")}, {file("a/b")}},
		"comes twice":        {{link, file("link")}, {link, {Typeflag: tar.TypeDir, Name: "link/"}}, {{Typeflag: tar.TypeSymlink, Name: ".", Linkname: outside}}},
		"is not a folder, a": {{{Typeflag: tar.TypeLink, Name: "x", Linkname: "/etc/passwd"}}, {{Typeflag: tar.TypeChar, Name: "x"}}},
		"a negative size":    {{{Typeflag: tar.TypeDir, Name: "x/", Size: -1 << 40, Format: tar.FormatGNU}}},
		"too long a name":    {{file(strings.Repeat("x", 256))}},
	} {
		for _, headers := range headers {
			var archive bytes.Buffer
			w := tar.NewWriter(&archive)
			for _, header := range headers {
				require.NoError(t, w.WriteHeader(header))
			}
			require.NoError(t, w.Close())
			require.ErrorContains(t, workdir.Check(bytes.NewReader(archive.Bytes()), 1), want)
			require.ErrorContains(t, workdir.Unpack(t.Context(), &archive, t.TempDir(), nil), want)
		}
	}
	left, err := os.ReadDir(outside)
	require.NoError(t, err)
	require.Empty(t, left)

	archive := pack(t, write(t, t.TempDir(), map[string]string{"a": strings.Repeat("x", 5000)}))
	require.ErrorContains(t, workdir.Check(bytes.NewReader(archive), 4999), "more than the limit")
	require.ErrorContains(t, workdir.Check(bytes.NewReader(archive[:2048]), 5000), "unexpected EOF")
}
