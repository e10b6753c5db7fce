// Package examples holds files to try Muster with. Those in its folders need programs of their own, and are left out.
package examples

import (
	"embed"
	"strings"
)

//go:embed *.yaml
var files embed.FS

// Names returns the files' names, in order and without ".yaml".
func Names() (names []string) {
	entries, _ := files.ReadDir(".") // it is embedded
	for _, entry := range entries {
		names = append(names, strings.TrimSuffix(entry.Name(), ".yaml"))
	}
	return names
}

// Text returns a file, or nothing if there is none of that name.
func Text(name string) string {
	data, _ := files.ReadFile(name + ".yaml")
	return string(data)
}

// About returns the comment that is a file's first line.
func About(name string) string {
	line, _, _ := strings.Cut(Text(name), "\n")
	return strings.TrimPrefix(line, "# ")
}

// Fleet returns the file that `muster dev` runs if it is given no other.
func Fleet() string { return Text("fleet") }
