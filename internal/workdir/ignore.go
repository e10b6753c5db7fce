package workdir

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const gitIgnoreFile, ownIgnoreFile = ".gitignore", ".musterignore"

// An ignoreRule is one line of an ignore file, as gitignore(5) defines it.
type ignoreRule struct {
	folder                string // the file's, with a slash at its end
	pattern               string // for package doublestar
	includes, onlyFolders bool
}

// ignoreRules are those in force in one folder. The last one that matches counts, and Muster's own come after all of git's.
type ignoreRules struct{ git, own []ignoreRule }

// with adds the rules of a folder's own files.
func (r ignoreRules) with(folder string) (ignoreRules, error) {
	excluded, excludedErr := readRules(folder, excludeFile(folder))
	git, gitErr := readRules(folder, filepath.Join(folder, gitIgnoreFile))
	own, ownErr := readRules(folder, filepath.Join(folder, ownIgnoreFile))
	return ignoreRules{git: slices.Concat(r.git, excluded, git), own: slices.Concat(r.own, own)}, cmp.Or(excludedErr, gitErr, ownErr)
}

// excludeFile returns where the repository whose top is a folder has its info/exclude. In a submodule or a linked work tree, .git is a
// file that leads there.
func excludeFile(folder string) string {
	repository := filepath.Join(folder, ".git")
	if named := pathIn(repository, "gitdir: "); named != "" {
		repository = cmp.Or(pathIn(filepath.Join(named, "commondir"), ""), named)
	}
	return filepath.Join(repository, "info", "exclude")
}

// pathIn returns the path that a file has after a prefix, or nothing. A relative one starts at the file's folder.
func pathIn(file, prefix string) string {
	data, err := os.ReadFile(file)
	path, hasPrefix := strings.CutPrefix(strings.TrimRight(string(data), "\r\n"), prefix)
	switch {
	case err != nil || !hasPrefix:
		return ""
	case filepath.IsAbs(path):
		return path
	}
	return filepath.Join(filepath.Dir(file), path)
}

// readRules returns those of a file, which need not exist, for a folder.
func readRules(folder, file string) (rules []ignoreRule, _ error) {
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(data)) {
		if rule, isRule := parseRule(folder, strings.TrimRight(line, "\r\n")); isRule {
			rules = append(rules, rule)
		}
	}
	return rules, nil
}

var (
	// escapeOrClass matches an escape too, so that an escaped bracket opens no class.
	escapeOrClass = regexp.MustCompile(`\\.|\[[!^]?\]?(\[:[a-z]+:\]|[^\]])*\]`)
	namedClasses  = strings.NewReplacer("[:alnum:]", "0-9A-Za-z", "[:alpha:]", "A-Za-z", "[:blank:]", " \t", "[:digit:]", "0-9",
		"[:lower:]", "a-z", "[:space:]", " \t\r", "[:upper:]", "A-Z", "[:xdigit:]", "0-9A-Fa-f")
)

// expandClasses turns [[:digit:]] into [0-9], and so on.
func expandClasses(pattern string) string {
	return escapeOrClass.ReplaceAllStringFunc(pattern, func(part string) string { return part[:1] + namedClasses.Replace(part[1:]) })
}

// toDoublestar keeps braces from meaning a choice, and has a folder's contents not include the folder.
var toDoublestar = strings.NewReplacer(`\\`, `\\`, `\{`, `\{`, `\}`, `\}`, "{", `\{`, "}", `\}`, "/**\n", "/**/*", "\n", "")

func parseRule(folder, line string) (rule ignoreRule, isRule bool) {
	pattern := strings.TrimRight(line, " ")
	if strings.HasSuffix(pattern, `\`) && pattern != line {
		pattern += " "
	}
	if pattern == "" || strings.HasPrefix(pattern, "#") {
		return rule, false
	}
	rule.folder = strings.TrimSuffix(folder, "/") + "/"
	pattern, rule.includes = strings.CutPrefix(pattern, "!")
	pattern, rule.onlyFolders = strings.CutSuffix(pattern, "/")
	if !strings.Contains(pattern, "/") {
		pattern = "**/" + pattern
	}
	rule.pattern = toDoublestar.Replace(expandClasses(strings.TrimPrefix(pattern, "/")) + "\n")
	return rule, doublestar.ValidatePattern(rule.pattern)
}

// ignores takes the absolute path of something whose folder is not left out.
func (r ignoreRules) ignores(path string, isFolder bool) bool {
	for _, rules := range [][]ignoreRule{r.own, r.git} {
		for _, rule := range slices.Backward(rules) {
			if (isFolder || !rule.onlyFolders) && doublestar.MatchUnvalidated(rule.pattern, strings.TrimPrefix(path, rule.folder)) {
				return !rule.includes
			}
		}
	}
	return false
}

// outerRules returns those of the folders above one, up to the top of its repository. There are none if it is in no repository, or
// is itself left out of that: the user has asked for it all the same.
func outerRules(folder string) (rules ignoreRules, err error) {
	var way []string // from the folder up to just below the top
	for ; !isTopOfRepository(folder); folder = filepath.Dir(folder) {
		if folder == filepath.Dir(folder) {
			return ignoreRules{}, nil
		}
		way = append(way, folder)
	}
	for _, next := range slices.Backward(way) {
		rules, err = rules.with(filepath.Dir(next))
		if err != nil || rules.ignores(next, true) {
			return ignoreRules{}, err
		}
	}
	return rules, nil
}

func isTopOfRepository(folder string) bool {
	_, err := os.Lstat(filepath.Join(folder, ".git"))
	return err == nil
}
