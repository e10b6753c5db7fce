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

// A report is an answer in prose, under headings.
type report struct{ *bufio.Writer }

func reportFlag(cmd *cobra.Command) *string {
	return cmd.Flags().StringP("output", "o", "", "the `FORMAT`: json")
}

func printReport(output string, m proto.Message, words func(report)) error {
	switch output {
	case "":
		r := report{bufio.NewWriter(os.Stdout)}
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

func (r report) line(format string, args ...any) {
	fmt.Fprintln(r, printable(fmt.Sprintf(format, args...)))
}

// sentence takes one of the API's messages, which start with a word of Muster's own.
func (r report) sentence(message string) {
	if message != "" {
		r.line("%s.", strings.ToUpper(message[:1])+message[1:])
	}
}

// section leaves out the lines that are empty, and the heading if all are.
func (r report) section(heading string, lines ...string) {
	lines = slices.DeleteFunc(lines, func(line string) bool { return line == "" })
	if len(lines) > 0 {
		fmt.Fprintf(r, "\n%s:\n", heading)
	}
	for _, line := range lines {
		r.line("  %s", line)
	}
}
