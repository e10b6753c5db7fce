package main

import (
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster-sched/muster/deploy/examples"
	"github.com/muster-sched/muster/proto/client"
)

var shells = []string{"bash", "zsh", "fish"}

func completionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "completion bash|zsh|fish",
		Short: "Print the script with which a shell completes commands, flags and names",
		Args:  takes(1, 1),
		Example: `  source <(muster completion bash)
  muster completion fish > ~/.config/fish/completions/muster.fish`,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch args[0] {
			case "bash":
				return cmd.Root().GenBashCompletionV2(os.Stdout, true)
			case "zsh":
				return cmd.Root().GenZshCompletion(os.Stdout)
			case "fish":
				return cmd.Root().GenFishCompletion(os.Stdout, true)
			}
			return notAmong(args[0], "a shell that Muster knows", shells)
		},
	}
}

// A completer gives the words that may follow some arguments.
type completer func(cmd *cobra.Command, args []string, typed string) []string

// argumentCompleters are by command.
var argumentCompleters = map[string]completer{
	"get": kindAndName(listedKinds), "delete": kindAndName(deletedKinds),
	"wait": otherJobs, "cancel": otherJobs, "logs": once(live("job")), "explain": once(live("job")),
	"update": otherJobs, "suspend": otherJobs, "unsuspend": otherJobs, "requeue": otherJobs,
	"cordon": once(places), "uncordon": once(places), "drain": once(places),
	"join": once(live("cluster")), "revoke": once(live("token")),
	"examples": once(oneOf(examples.Names()...)), "completion": once(oneOf(shells...)),
	"help": func(cmd *cobra.Command, args []string, _ string) []string {
		topic, _, _ := cmd.Root().Find(args)
		return commandNames(topic)
	},
}

// flagCompleters are by flag, or by command and flag.
var flagCompleters = map[string]completer{
	"queue": live("queue"), "cluster": live("cluster"), "owner": live("token"),
	"in-queue": live("queue"), "after": live("job"), "state": oneOf(stateNames()...), "gpu-model": gpuModels,
	"output": oneOf("json"), "get output": oneOf(getFormats...), "join output": oneOf(joinFormats...),
	"report output": oneOf(reportFormats...), "by": oneOf(reportKeyNames...),
	"role": oneOf("admin", "submitter", "viewer"), "flow": oneOf("auto", "always", "never"),
	"log-format": oneOf("text", "json"), "log-level": oneOf("debug", "info", "warn", "error"),
}

// addCompletions leaves it to the shell to complete a FILE or a COMMAND.
func addCompletions(cmd *cobra.Command) {
	if !strings.Contains(cmd.Use, cmd.Name()+" FILE") && cmd.Name() != "run" {
		cmd.ValidArgsFunction = argumentCompleters[cmd.Name()].complete
	}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		values, isOwn := flagCompleters[cmd.Name()+" "+flag.Name]
		if !isOwn {
			values = flagCompleters[flag.Name]
		}
		// These fail only for a flag that is not there, or is seen twice.
		switch placeholder, _ := pflag.UnquoteUsage(flag); placeholder {
		case "FILE":
		case "DIR":
			_ = cmd.MarkFlagDirname(flag.Name)
		default:
			_ = cmd.RegisterFlagCompletionFunc(flag.Name, values.complete)
		}
	})
	for _, sub := range cmd.Commands() {
		addCompletions(sub)
	}
}

func (c completer) complete(cmd *cobra.Command, args []string, typed string) (matches []string, _ cobra.ShellCompDirective) {
	if c != nil {
		for _, word := range c(cmd, args, typed) {
			if strings.HasPrefix(word, typed) {
				matches = append(matches, word)
			}
		}
	}
	return matches, cobra.ShellCompDirectiveNoFileComp
}

func oneOf(words ...string) completer {
	return func(*cobra.Command, []string, string) []string { return words }
}

// live offers nothing, and says nothing, if no broker answers.
func live(kind string) completer {
	return func(cmd *cobra.Command, _ []string, _ string) []string {
		cfg, err := client.Load()
		if err != nil {
			return nil
		}
		api, err := client.New(cfg)
		if err != nil {
			return nil
		}
		defer api.Close()
		return liveNames(cmd.Context(), api, kind)
	}
}

// once completes only the first argument.
func once(c completer) completer {
	return func(cmd *cobra.Command, args []string, typed string) []string {
		if len(args) > 0 {
			return nil
		}
		return c(cmd, args, typed)
	}
}

func kindAndName(kinds []string) completer {
	return func(cmd *cobra.Command, args []string, typed string) []string {
		if len(args) == 0 {
			return kinds
		}
		return once(live(singular(args[0])))(cmd, args[1:], typed)
	}
}

func otherJobs(cmd *cobra.Command, args []string, typed string) []string {
	return slices.DeleteFunc(live("job")(cmd, args, typed), func(job string) bool { return slices.Contains(args, job) })
}

// gpuModels offers the fleet's, and after a comma those that the list does not have yet.
func gpuModels(cmd *cobra.Command, args []string, typed string) (lists []string) {
	before := typed[:strings.LastIndex(typed, ",")+1]
	for _, model := range live("model")(cmd, args, typed) {
		if !slices.Contains(strings.Split(before, ","), model) {
			lists = append(lists, before+model)
		}
	}
	return lists
}

// places offers clusters, and after a slash their nodes.
func places(cmd *cobra.Command, args []string, typed string) []string {
	if strings.Contains(typed, "/") {
		return live("node")(cmd, args, typed)
	}
	return live("cluster")(cmd, args, typed)
}
