package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// prose is an answer in sentences, under headings.
type prose struct{ *bufio.Writer }

func proseFlag(cmd *cobra.Command) *string {
	return cmd.Flags().StringP("output", "o", "", "the `FORMAT`: json")
}

func printProse(output string, m proto.Message, words func(prose)) error {
	switch output {
	case "":
		r := prose{bufio.NewWriter(os.Stdout)}
		words(r)
		return r.Flush()
	case "json":
		data, err := protojson.MarshalOptions{EmitDefaultValues: true}.Marshal(m)
		if err != nil {
			return err
		}
		return printJSON(json.RawMessage(data))
	}
	return fmt.Errorf("-o %q is not a format; write json, or leave -o out", output)
}

func printJSON(value any) error {
	out := json.NewEncoder(os.Stdout)
	out.SetIndent("", "  ")
	out.SetEscapeHTML(false)
	return out.Encode(value)
}

func (r prose) line(format string, args ...any) {
	fmt.Fprintln(r, printable(fmt.Sprintf(format, args...)))
}

// sentence takes one of the API's messages, which start with a word of Muster's own.
func (r prose) sentence(message string) {
	if message != "" {
		r.line("%s.", strings.ToUpper(message[:1])+message[1:])
	}
}

// section leaves out the lines that are empty, and the heading if all are.
func (r prose) section(heading string, lines ...string) {
	lines = slices.DeleteFunc(lines, func(line string) bool { return line == "" })
	if len(lines) > 0 {
		fmt.Fprintf(r, "\n%s:\n", heading)
	}
	for _, line := range lines {
		r.line("  %s", line)
	}
}
