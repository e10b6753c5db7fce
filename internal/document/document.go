// Package document reads and writes the API's documents as people do: in YAML or JSON files.
//
// It walks the YAML tree beside the protobuf schema, instead of going through JSON. So an error has a line and a column,
// and a bare value is read by the type of its field: the queue 6214e9 and the version 1.10 stay as they were typed.
package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/proto/musterv1"
)

// MaxBytes bounds a file, and its documents once their aliases are expanded.
const MaxBytes = musterv1.MaxRequestBytes

// File is the documents of one file.
type File struct {
	Documents []*musterv1.Document
	// Warnings are by document.
	Warnings map[int][]string
	name     string
	data     []byte
	// batchJobs has the indexes of the documents that were batch/v1 Jobs.
	batchJobs []int
}

// Check refuses a document that no federation would take, and otherwise fills in its defaults. Callers give federation.Check.
type Check func(*musterv1.Document) error

// Read decodes a file, whose name is for messages. It looks at the documents' form, and leaves their values to the brokers.
// A batch/v1 Job is given to check, since a refusal can no longer be traced to its fields once it has been converted. So is
// every document of a file whose form has a fault, so that the error, a Faults, names all at once.
func Read(name string, r io.Reader, check Check) (*File, error) {
	f, err := read(name, r, check)
	if err == nil && len(f.Documents) == 0 {
		return nil, fmt.Errorf("%s holds no documents; write one that starts like `kind: Job`", name)
	}
	return f, err
}

func read(name string, r io.Reader, check Check) (*File, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxBytes+1))
	if err != nil {
		return nil, err
	}
	tooLarge := fmt.Errorf("%s holds more than the limit of %d MiB; split it", name, MaxBytes>>20)
	if len(data) > MaxBytes {
		return nil, tooLarge
	}
	data = bytes.ReplaceAll(data, []byte("\n\ufeff"), []byte("\n")) // files that were joined each bring their byte-order mark
	f, size := &File{Warnings: map[int][]string{}, name: name, data: unescapeJSON(data)}, 0
	for node, err := range f.nodes() {
		if err != nil {
			return nil, f.allFaults(check)
		}
		d := decode(node, check)
		if d.faults != nil {
			return nil, f.allFaults(check)
		}
		if size += proto.Size(d.doc); size > MaxBytes {
			return nil, tooLarge
		}
		if d.warnings != nil {
			f.Warnings[len(f.Documents)] = d.warnings
		}
		if d.wasBatch {
			f.batchJobs = append(f.batchJobs, len(f.Documents))
		}
		f.Documents = append(f.Documents, d.doc)
	}
	return f, nil
}

// allFaults goes through a file that cannot be read once more, and names all that is wrong with its form and its values.
func (f *File) allFaults(check Check) Faults {
	var lines Faults
	index, size, skippedSome := 0, 0, false
	for node, err := range f.nodes() {
		if err != nil {
			return append(lines, err.Error()).limited(false) // Nothing can be read past a fault of syntax.
		}
		if len(lines) > musterv1.MaxFaults || size > MaxBytes {
			return lines.limited(true)
		}
		d := decode(node, check)
		if !isBatch(pairsOf(node)) {
			d.checkValues()
		}
		lines = append(lines, f.describe(index, node, d.faults)...)
		size += proto.Size(d.doc)
		skippedSome = skippedSome || d.hasGivenUp()
		index++
	}
	return lines.limited(skippedSome)
}

var jsonEscape = regexp.MustCompile(`\\[\\/]|(?i)\\ud[89ab]..\\ud[c-f]..`)

// unescapeJSON spells out, in the JSON documents of a stream, the two escapes that the YAML library lacks: a slash, and
// a character in two halves.
func unescapeJSON(data []byte) []byte {
	documents := bytes.SplitAfter(data, []byte("\n---"))
	for i, document := range documents {
		if !json.Valid(bytes.Trim(document, "-\ufeff")) {
			continue
		}
		documents[i] = jsonEscape.ReplaceAllFunc(document, func(escape []byte) []byte {
			var char string
			if json.Unmarshal([]byte(`"`+string(escape)+`"`), &char) != nil || char == `\` {
				return escape
			}
			return []byte(char)
		})
	}
	return bytes.Join(documents, nil)
}

// nodes yields the tree of each document that is not empty. A list, such as `muster get` or `kubectl get` prints, counts as its items.
func (f *File) nodes() iter.Seq2[*yaml.Node, error] {
	return func(yield func(*yaml.Node, error) bool) {
		for decoder, n := yaml.NewDecoder(bytes.NewReader(f.data)), 1; ; {
			var root yaml.Node
			if err := decoder.Decode(&root); err != nil {
				if !errors.Is(err, io.EOF) {
					yield(nil, f.syntaxError(n, err))
				}
				return
			}
			for _, node := range items(root.Content[0]) {
				if n++; !yield(resolve(node), nil) {
					return
				}
			}
		}
	}
}

func items(node *yaml.Node) []*yaml.Node {
	switch {
	case isNull(node):
		return nil
	case node.Kind == yaml.SequenceNode:
		return node.Content
	case node.Kind == yaml.MappingNode && len(node.Content) == 2 && node.Content[0].Value == "items" && node.Content[1].Kind == yaml.SequenceNode:
		return node.Content[1].Content
	case node.Kind == yaml.MappingNode:
		pairs := pairsOf(node)
		kind, list := lookUp(pairs, "kind"), lookUp(pairs, "items")
		if kind != nil && strings.HasSuffix(kind.Value, "List") && list != nil && list.Kind == yaml.SequenceNode {
			return list.Content
		}
	}
	return []*yaml.Node{node}
}

var (
	syntaxPlace   = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)'`)
	markdownFence = regexp.MustCompile("(?m)^\ufeff?```")
	// misplacedSpace is a no-break space where YAML wants a plain one: in an indentation, or after a dash or a key.
	misplacedSpace = regexp.MustCompile(`(?m)(?:^[ -]*|:)` + noBreakSpace)
)

// Text that is copied from a web page brings these, and they look like any other space.
const (
	noBreakSpace = "\u00a0"
	noBreakHint  = "has a no-break space (U+00A0), which YAML reads as a letter; type a plain space in its place"
)

// syntaxError fills in the line where the library leaves it out: for an unknown anchor, and on the first line.
func (f *File) syntaxError(document int, err error) error {
	if at := markdownFence.FindIndex(f.data); at != nil {
		return fmt.Errorf("%s:%d: this line is a Markdown fence; keep only the YAML between the lines of ```", f.name, f.line(at[0]))
	}
	if at := misplacedSpace.FindIndex(f.data); at != nil && isYAML(bytes.ReplaceAll(f.data, []byte(noBreakSpace), []byte(" "))) {
		return fmt.Errorf("%s:%d: this line %s", f.name, f.line(at[0]), noBreakHint)
	}
	text, line := err.Error(), ""
	if match := syntaxPlace.FindStringSubmatch(text); match != nil {
		text, line = text[len(match[0]):], match[1]
	}
	if anchor := unknownAnchor.FindStringSubmatch(text); anchor != nil {
		before, _, _ := bytes.Cut(f.data, []byte("*"+anchor[1]))
		return fmt.Errorf("%s:%d: document %d: %s; define it first, or put the value in quotes", f.name, f.line(len(before)), document, text)
	}
	if first, _, _ := bytes.Cut(f.data, []byte("\n")); line == "" && yaml.Unmarshal(first, new(yaml.Node)) != nil {
		line = "1"
	}
	return fmt.Errorf("%s: document %d is not valid YAML: %s; check from there on for wrong indentation, tabs, missing quotes, and text that is not UTF-8",
		strings.TrimSuffix(f.name+":"+line, ":"), document, text)
}

func (f *File) line(offset int) int { return 1 + bytes.Count(f.data[:offset], []byte("\n")) }

func isYAML(data []byte) bool {
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		if err := decoder.Decode(new(yaml.Node)); err != nil {
			return errors.Is(err, io.EOF)
		}
	}
}
