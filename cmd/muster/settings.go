package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/muster-sched/muster/internal/suggest"
)

// server has a command take each flag that is not given from the environment, or else from a file, and sets up its log.
// That happens late, so --help never prints a credential as a default.
func server(cmd *cobra.Command) *cobra.Command {
	flags := cmd.Flags()
	path := flags.String("settings", "",
		"a YAML `FILE` of these flags, as in \"listen: :7400\"; $MUSTER_LISTEN and the like go before it")
	format := flags.String("log-format", "text", "the log's `FORMAT`: text or json")
	var level slog.Level
	flags.TextVar(&level, "log-level", slog.LevelInfo, "the least `LEVEL` to log: debug, info, warn or error")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		file, err := readSettings(cmp.Or(*path, os.Getenv("MUSTER_SETTINGS")), flags)
		if err != nil {
			return err
		}
		if err := applySettings(cmd, file); err != nil {
			return err
		}
		return setUpLog(*format, level)
	}
	return cmd
}

// applySettings gives each flag that was left out its value from the environment, or else from the file.
func applySettings(cmd *cobra.Command, file map[string]string) error {
	var flags []*pflag.Flag
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { flags = append(flags, flag) })
	for _, flag := range flags {
		variable := "MUSTER_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		value := cmp.Or(os.Getenv(variable), file[flag.Name])
		if flag.Changed || value == "" {
			continue
		}
		if err := flag.Value.Set(value); err != nil { // its message may quote a credential
			return fmt.Errorf("the setting %s, from $%s or the file, is no %s; see `%s --help`",
				flag.Name, variable, flag.Value.Type(), cmd.CommandPath())
		}
	}
	return nil
}

func setUpLog(format string, level slog.Level) error {
	options := &slog.HandlerOptions{Level: level}
	switch format {
	case "text":
		slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, options)))
	case "json":
		slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, options)))
	default:
		return errors.New("the log's format is neither text nor json; write one of those")
	}
	return nil
}

func readSettings(path string, flags *pflag.FlagSet) (settings map[string]string, _ error) {
	if path == "" {
		return nil, nil
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if err := yaml.Unmarshal(data, &settings); err != nil { // its message may quote a credential
		return nil, fmt.Errorf("%s is not a YAML mapping of single values; "+
			"write lines like `listen: :7400`, each flag once, and lists with commas", path)
	}
	var known []string
	flags.VisitAll(func(flag *pflag.Flag) { known = append(known, flag.Name) })
	for name := range settings {
		if flags.Lookup(name) == nil {
			return nil, fmt.Errorf("%s: %.40q is not a setting%s; use the names of the flags, without dashes in front",
				path, name, suggest.Hint(name, known))
		}
	}
	return settings, nil
}

// urls splits a flag's list.
func urls(list string) []string { return strings.Fields(strings.ReplaceAll(list, ",", " ")) }
