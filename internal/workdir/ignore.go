package workdir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const ownIgnoreFile = ".musterignore"

// An ignoreRule is one line of an ignore file, as gitignore(5) defines it.
type ignoreRule struct {
	folder                string // the file's, with a slash at its end
	pattern               string // for package doublestar
	includes, onlyFolders bool
}

// ignoreRules are those in force in one folder. The last one that matches counts.
type ignoreRules []ignoreRule

// with adds the rules of a folder's own files. Muster's come last, so that they can bring back what git leaves out.
func (r ignoreRules) with(folder string) (ignoreRules, error) {
	r = slices.Clip(r)
	for _, name := range []string{".gitignore", ownIgnoreFile} {
		data, err := os.ReadFile(filepath.Join(folder, name))
		if errors.Is(err, fs.ErrNotExist) {
			continue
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
				r = append(r, rule)
			}
		}
	}
	return r, nil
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
	rule.pattern = toDoublestar.Replace(strings.TrimPrefix(pattern, "/") + "\n")
	return rule, doublestar.ValidatePattern(rule.pattern)
}

// ignores takes the absolute path of something whose folder is not left out.
func (r ignoreRules) ignores(path string, isFolder bool) bool {
	for _, rule := range slices.Backward(r) {
		if (isFolder || !rule.onlyFolders) && doublestar.MatchUnvalidated(rule.pattern, strings.TrimPrefix(path, rule.folder)) {
			return !rule.includes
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
			return nil, nil
		}
		way = append(way, folder)
	}
	for _, next := range slices.Backward(way) {
		rules, err = rules.with(filepath.Dir(next))
		if err != nil || rules.ignores(next, true) {
			return nil, err
		}
	}
	return rules, nil
}

func isTopOfRepository(folder string) bool {
	_, err := os.Lstat(filepath.Join(folder, ".git"))
	return err == nil
}
