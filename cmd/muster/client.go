package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster-sched/muster/internal/suggest"
	"github.com/muster-sched/muster/proto/client"
	"github.com/muster-sched/muster/proto/musterv1"
)

// online makes a command's RunE from a function that calls the broker.
func online(run func(ctx context.Context, api musterv1.AdminClient, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		cfg, err := client.Load()
		if err != nil {
			return err
		}
		api, err := client.New(cfg)
		if err != nil {
			return err
		}
		defer api.Close()

		if err := run(cmd.Context(), api, args); err != nil {
			return reword(cmd.Context(), api, cfg.Address, err)
		}
		return nil
	}
}

// reword makes an error of the API into one for people. It returns any other as it is.
func reword(ctx context.Context, api musterv1.AdminClient, address string, err error) error {
	s, fromAPI := status.FromError(err)
	if !fromAPI {
		return err
	}
	if s.Code() == codes.Unavailable && client.FindCause(err, "NoQuorum") == nil {
		const advice = "start one, or set MUSTER_CONFIG to the right client.yaml"
		return fmt.Errorf("cannot reach a broker that serves at %s; %s (%s)", address, advice, s.Message())
	}
	// The broker suggests no name itself, since its refusals come from the log's rules, which must be cheap.
	if kind, name := missingName(err); kind != "" {
		if others := namesakes(ctx, api, kind, name); others != "" {
			return fmt.Errorf("you have no job %q, but %s; give the id for another's job", name, others)
		}
		return errors.New(withHint(s.Message(), name, suggest.Hint(name, liveNames(ctx, api, kind))))
	}
	return errors.New(s.Message())
}

// A selection is the flags that select jobs.
type selection struct {
	queue  string
	labels []string
	cmd    *cobra.Command
	// queueFlag is the long name of -q.
	queueFlag string
}

func selectionFlags(cmd *cobra.Command) *selection { return selectionFlagsWith(cmd, "queue") }

func selectionFlagsWith(cmd *cobra.Command, queueFlag string) *selection {
	s := &selection{cmd: cmd, queueFlag: queueFlag}
	cmd.Flags().StringVarP(&s.queue, queueFlag, "q", "", "only jobs in this `QUEUE` or below it")
	cmd.Flags().StringArrayVarP(&s.labels, "label", "l", nil, "only jobs with this `LABEL=VALUE`; may be repeated")
	return s
}

func (s *selection) isEmpty() bool { return s.queue == "" && len(s.labels) == 0 }

func (s *selection) selector(jobs []string) (*musterv1.JobSelector, error) {
	if s.cmd.Flags().Changed(s.queueFlag) && s.queue == "" {
		return nil, errors.New("-q is empty; name a queue")
	}
	labels, err := parseLabels(s.labels)
	return &musterv1.JobSelector{Jobs: jobs, Queue: s.queue, Labels: labels}, err
}

// nonEmpty is selector for the commands that must not take nothing for everything.
func (s *selection) nonEmpty(jobs []string) (*musterv1.JobSelector, error) {
	if s.isEmpty() && len(jobs) == 0 {
		return nil, errors.New("no job is selected; name some, or give -q QUEUE or -l LABEL=VALUE")
	}
	return s.selector(jobs)
}

func parseLabels(pairs []string) (map[string]string, error) {
	labels := map[string]string{}
	for _, pair := range pairs {
		key, value, ok := strings.Cut(pair, "=")
		_, twice := labels[key]
		isList := strings.Contains(value, "=") && strings.Contains(value, ",") // as in a=1,b=2
		if !ok || key == "" || twice || isList {
			return nil, fmt.Errorf("%q is not one more label; write -l LABEL=VALUE once for each", pair)
		}
		labels[key] = value
	}
	return labels, nil
}

func getJob(ctx context.Context, api musterv1.AdminClient, job string) (*musterv1.Job, error) {
	response, err := api.ListJobs(ctx, &musterv1.ListJobsRequest{Selector: &musterv1.JobSelector{Jobs: []string{job}}})
	if err != nil {
		return nil, err
	}
	return response.GetItems()[0], nil
}
