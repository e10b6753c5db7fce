package main

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite docs/cli.md")

// family returns a command and all below it.
func family(cmd *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{cmd}
	for _, sub := range cmd.Commands() {
		all = append(all, family(sub)...)
	}
	return all
}

func TestEveryCommandHasExamplesThatParse(t *testing.T) {
	comment, call := regexp.MustCompile(` # .*`), regexp.MustCompile(`[ (]muster ([^|>)&\n]*)`)
	for _, cmd := range family(rootCommand()) {
		t.Run(cmd.CommandPath(), func(t *testing.T) {
			require.Contains(t, cmd.Example, cmd.CommandPath())
			for _, match := range call.FindAllStringSubmatch(comment.ReplaceAllString(cmd.Example, ""), -1) {
				called, args, err := rootCommand().Find(strings.Fields(match[1]))
				require.NoError(t, err, match[0])
				require.False(t, called.HasSubCommands(), match[0])
				require.NoError(t, called.ParseFlags(args), match[0])
				require.NoError(t, called.ValidateArgs(called.Flags().Args()), match[0])
			}
		})
	}
}

func TestEveryCompleterIsForSomethingThatExists(t *testing.T) {
	var commands, flags []string
	for _, cmd := range family(rootCommand()) {
		commands = append(commands, cmd.Name())
		cmd.Flags().VisitAll(func(f *pflag.Flag) { flags = append(flags, f.Name, cmd.Name()+" "+f.Name) })
	}
	for name := range argumentCompleters {
		require.Contains(t, commands, name)
	}
	for name := range flagCompleters {
		require.Contains(t, flags, name)
	}
}

func TestTheReferenceIsCurrent(t *testing.T) {
	const path = "../../docs/cli.md"
	page := reference(rootCommand())
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(page), 0o644))
	}
	kept, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, page, string(kept), "run: go test ./cmd/muster -update")
}

const preface = "# The command line\n\n<!-- Made from the commands by: go test ./cmd/muster -update -->\n\n" +
	"Commands find the brokers through the file that `$MUSTER_CONFIG` names, or else `~/.muster/client.yaml`. `$MUSTER_TOKEN`\n" +
	"overrides its token. A kind may be singular or plural, and `JOB` is your own job's name or any job's id. Colour and progress\n" +
	"show only on a terminal, and `$NO_COLOR` turns colour off. An error is one line on standard error, with exit code 1 unless\n" +
	"this page says otherwise. A closed pipe ends a command quietly.\n\n| To | Use |\n|---|---|\n"

func reference(root *cobra.Command) string {
	var index, sections strings.Builder
	described := map[string]*cobra.Command{}
	for _, group := range root.Groups() {
		var links []string
		for _, cmd := range slices.DeleteFunc(family(root), func(cmd *cobra.Command) bool { return cmd.GroupID != group.ID }) {
			links = append(links, link(cmd))
			for _, cmd := range family(cmd) {
				fmt.Fprintf(&sections, "\n## %s\n\n`%s`\n\n%s.\n\n```sh\n%s\n```\n%s", title(cmd), synopsis(cmd), strings.TrimSuffix(cmp.Or(cmd.Long, cmd.Short), "."),
					regexp.MustCompile(`(?m)^  `).ReplaceAllString(cmd.Example, ""), flagTable(cmd, described))
			}
		}
		fmt.Fprintf(&index, "| %s | %s |\n", group.ID, strings.Join(links, ", "))
	}
	return preface + index.String() + sections.String()
}

func title(cmd *cobra.Command) string { return strings.TrimPrefix(cmd.CommandPath(), "muster ") }

func link(cmd *cobra.Command) string {
	return fmt.Sprintf("[%s](#%s)", title(cmd), strings.ReplaceAll(title(cmd), " ", "-"))
}

// flagTable only names the flags that an earlier command has described.
func flagTable(cmd *cobra.Command, described map[string]*cobra.Command) (text string) {
	var earlier []*cobra.Command
	shared := map[*cobra.Command][]string{}
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		placeholder, usage := pflag.UnquoteUsage(f)
		if !slices.Contains([]string{"", "0", "0s", "false", "[]"}, f.DefValue) {
			usage += " (default `" + f.DefValue + "`)"
		}
		name := strings.TrimSpace(when(f.Shorthand != "", "-"+f.Shorthand+", ") + "--" + f.Name + " " + strings.ToUpper(placeholder))
		row := fmt.Sprintf("| `%s` | %s |\n", name, strings.NewReplacer("|", `\|`, "$", `\$`).Replace(usage))
		first := described[row]
		if first == nil {
			described[row], text = cmd, text+row
			return
		}
		if shared[first] == nil {
			earlier = append(earlier, first)
		}
		shared[first] = append(shared[first], "`--"+f.Name+"`")
	})
	text = when(text != "", "\n| Flag | Meaning |\n|---|---|\n"+text)
	for _, first := range earlier {
		text += fmt.Sprintf("\nAs for %s: %s.\n", link(first), strings.Join(shared[first], ", "))
	}
	return text
}
