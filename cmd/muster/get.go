package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"sigs.k8s.io/yaml"

	"github.com/muster-sched/muster/internal/document"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A query is what to get, and how to show it.
type query struct {
	api         musterv1.AdminClient
	kind, name  string
	selector    *musterv1.JobSelector
	owner       string
	mine, tasks bool
	states      []musterv1.JobStatus_State
	output      string
	watch       bool
}

var getFormats = []string{"wide", "json", "yaml", "trace"}

func getCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get jobs|queues|clusters|nodes|reservations|usage|brokers|tokens [NAME]",
		Short: "List things, or show one",
		Args:  takes(1, 2),
		Example: `  muster get jobs -q research --watch
  muster get jobs --mine --state pending,running -o wide
  muster get job sweep --tasks --state failed
  muster get job train -o yaml
  muster get jobs -o trace > jobs.csv
  muster get queues -o wide   # in each cluster and on each GPU model too
  muster get node east/east-0`,
	}
	var q query
	cmd.Flags().StringVarP(&q.output, "output", "o", "", "the `FORMAT`: wide, json or yaml; for jobs also trace, a CSV file for muster sim")
	cmd.Flags().BoolVarP(&q.watch, "watch", "w", false, "go on printing what changes")
	selected := selectionFlags(cmd)
	cmd.Flags().StringVar(&q.owner, "owner", "", "only the jobs of this `OWNER`; for usage, only its reservations")
	cmd.Flags().BoolVar(&q.mine, "mine", false, "only your own jobs")
	states := cmd.Flags().StringSlice("state", nil, "only the jobs in these `STATES`, with commas between them")
	cmd.Flags().BoolVar(&q.tasks, "tasks", false, "give each task of an array its own row")
	cmd.RunE = online(func(ctx context.Context, api musterv1.AdminClient, args []string) (err error) {
		q.api = api
		q.name = strings.Join(args[1:], "")
		q.kind, err = parseKind(args[0], listedKinds)
		if err != nil {
			return err
		}
		q.selector, err = selected.selector(args[1:])
		if err != nil {
			return err
		}
		q.states, err = parseStates(*states)
		if err != nil {
			return err
		}
		if err := q.check(); err != nil {
			return err
		}
		if q.mine || q.tasks {
			if err := requireLevel(ctx, api, level.For(when(q.mine, "--mine")+when(!q.mine, "--tasks"), level.Arrays)); err != nil {
				return err
			}
		}
		return q.run(ctx)
	})
	return cmd
}

func stateNames() (names []string) {
	for state := musterv1.JobStatus_Pending; state <= musterv1.JobStatus_Cancelled; state++ {
		names = append(names, strings.ToLower(state.String()))
	}
	return names
}

// parseStates takes them in any case.
func parseStates(words []string) (states []musterv1.JobStatus_State, _ error) {
	for _, word := range words {
		i := slices.Index(stateNames(), strings.ToLower(strings.TrimSpace(word)))
		if i < 0 {
			return nil, notAmong(word, "a state", stateNames())
		}
		states = append(states, musterv1.JobStatus_Pending+musterv1.JobStatus_State(i))
	}
	return states, nil
}

// check refuses flags that the query's kind does not take.
func (q query) check() error {
	if q.output != "" && !slices.Contains(getFormats, q.output) {
		return notAmong(q.output, "a format", getFormats)
	}
	hasLabels := len(q.selector.GetLabels()) > 0
	isUsage := q.kind == "usage"
	switch {
	case q.output == "trace" && (q.kind != "job" || q.watch):
		return errors.New("-o trace lists jobs, once; write muster get jobs -o trace > jobs.csv")
	case isUsage && (q.name != "" || hasLabels):
		return errors.New("usage is selected by -q and --owner; write muster get usage --owner OWNER")
	case q.kind == "job":
	case q.mine || q.tasks || q.states != nil:
		return errors.New("--mine, --state and --tasks are only for jobs; remove them")
	case isUsage:
	case q.owner != "":
		return errors.New("--owner selects only jobs and usage; remove it")
	case hasLabels || q.selector.GetQueue() != "":
		return errors.New("-q and -l select only jobs; remove them")
	}
	return nil
}

func (q query) run(ctx context.Context) error {
	if q.output == "trace" {
		return q.printTrace(ctx)
	}
	wide := q.output == "wide"
	switch q.kind {
	case "job":
		return show(ctx, q, newTable(jobColumns, wide).print, q.listJobs)
	case "usage":
		return show(ctx, q, newTable(usageColumns, wide).print, q.listUsage)
	case "queue":
		return show(ctx, q, queueTree(wide), q.api.ListQueues)
	case "cluster":
		return show(ctx, q, newTable(clusterColumns, wide).print, q.api.ListClusters)
	case "node":
		return show(ctx, q, newTable(nodeColumns, wide).print, q.api.ListNodes)
	case "reservation":
		return show(ctx, q, calendar(wide), q.api.ListReservations)
	case "token":
		return show(ctx, q, newTable(tokenColumns, wide).print, q.api.ListTokens)
	default:
		return show(ctx, q, newTable(brokerColumns, wide).print, q.api.ListBrokers)
	}
}

func (q query) listJobs(ctx context.Context, r *musterv1.ListRequest, _ ...grpc.CallOption) (*musterv1.ListJobsResponse, error) {
	return q.api.ListJobs(ctx, &musterv1.ListJobsRequest{
		Selector: q.selector, Owner: q.owner, Mine: q.mine, States: q.states, Tasks: q.tasks, PageToken: r.GetPageToken(),
	})
}

func (q query) listUsage(ctx context.Context, r *musterv1.ListRequest, _ ...grpc.CallOption) (*musterv1.ListUsageResponse, error) {
	request := &musterv1.ListUsageRequest{Queue: q.selector.GetQueue(), Owner: q.owner, PageToken: r.GetPageToken()}
	return q.api.ListUsage(ctx, request)
}

// A page is the response of a lister.
type page[M any] interface {
	GetItems() []M
	GetNextPageToken() string
}

// A lister is one of the API's calls that list.
type lister[P any] func(context.Context, *musterv1.ListRequest, ...grpc.CallOption) (P, error)

// fetch returns the items of all pages: those of a name, unless that is empty.
func fetch[M any, P page[M]](ctx context.Context, name string, list lister[P]) (items []M, err error) {
	request := &musterv1.ListRequest{Name: name}
	for {
		page, err := list(ctx, request)
		if err != nil {
			return nil, err
		}
		items = append(items, page.GetItems()...)
		request.PageToken = page.GetNextPageToken()
		if request.PageToken == "" {
			return items, nil
		}
	}
}

// show prints a list: once or, if the query watches, whenever it may have changed.
func show[M proto.Message, P page[M]](ctx context.Context, q query, printItems func([]M) error, list lister[P]) error {
	if q.output == "json" || q.output == "yaml" {
		printItems = documentPrinter[M](q)
	}
	refresh := func() error {
		items, err := fetch[M](ctx, q.name, list)
		if err != nil {
			return err
		}
		return printItems(items)
	}
	if !q.watch {
		return refresh()
	}
	changes, err := q.api.Watch(ctx, new(musterv1.WatchRequest))
	if err != nil {
		return err
	}
	for {
		if _, err := changes.Recv(); err != nil {
			return err
		}
		if err := refresh(); err != nil {
			return err
		}
	}
}

// documentPrinter returns a function that prints items as documents, unless they are those that it printed last.
func documentPrinter[M proto.Message](q query) func([]M) error {
	var printed []M
	hasPrinted := false
	return func(items []M) error {
		if hasPrinted && slices.EqualFunc(items, printed, func(a, b M) bool { return proto.Equal(a, b) }) {
			return nil
		}
		printed = items
		hasPrinted = true
		return printDocuments(q, items)
	}
}

func printDocuments[M proto.Message](q query, items []M) (err error) {
	docs := make([]json.RawMessage, len(items))
	for i, item := range items {
		docs[i], err = document.JSON(item)
		if err != nil {
			return err
		}
	}
	var value any = map[string][]json.RawMessage{"items": docs}
	if q.name != "" && !q.tasks {
		if len(docs) != 1 {
			return fmt.Errorf("%d things match %q; drop -q and -l, or name a node as CLUSTER/NODE", len(docs), q.name)
		}
		value = docs[0]
	}
	if q.output == "json" {
		return printJSON(value)
	}
	text, err := yaml.Marshal(value)
	if err != nil {
		return err
	}
	if q.watch {
		text = append([]byte("---\n"), text...)
	}
	_, err = os.Stdout.Write(text)
	return err
}
