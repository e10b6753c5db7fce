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
	"github.com/muster-sched/muster/proto/musterv1"
)

// A query is what to get, and how to show it.
type query struct {
	api          musterv1.AdminClient
	name, output string
	watch        bool
}

var getFormats = []string{"wide", "json", "yaml"}

func getCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "get jobs|queues|clusters|nodes|reservations|usage|brokers|tokens [NAME]", Short: "List things, or show one", Args: takes(1, 2),
		Example: `  muster get jobs -q research --watch
  muster get job train -o yaml
  muster get queues -o wide   # in each cluster too
  muster get node east/east-0`,
	}
	var q query
	cmd.Flags().StringVarP(&q.output, "output", "o", "", "the `FORMAT`: wide, json or yaml")
	cmd.Flags().BoolVarP(&q.watch, "watch", "w", false, "go on printing what changes")
	selected := selectionFlags(cmd)
	owner := cmd.Flags().String("owner", "", "for usage: only the reservations of this `OWNER`")
	cmd.RunE = online(func(ctx context.Context, api musterv1.AdminClient, args []string) error {
		q.api, q.name = api, strings.Join(args[1:], "")
		kind, err := parseKind(args[0], listedKinds)
		if err != nil {
			return err
		}
		selector, err := selected.selector(args[1:])
		wide := q.output == "wide"
		switch {
		case err != nil:
			return err
		case q.output != "" && !slices.Contains(getFormats, q.output):
			return notAmong(q.output, "a format", getFormats)
		case kind == "usage" && q.name == "" && len(selector.GetLabels()) == 0:
			return show(ctx, q, newTable(usageColumns, wide).print, func(ctx context.Context, r *musterv1.ListRequest, _ ...grpc.CallOption) (*musterv1.ListUsageResponse, error) {
				return api.ListUsage(ctx, &musterv1.ListUsageRequest{Queue: selector.GetQueue(), Owner: *owner, PageToken: r.GetPageToken()})
			})
		case kind == "usage" || *owner != "":
			return errors.New("usage is selected by -q and --owner, and nothing else by --owner; write muster get usage --owner OWNER")
		case kind == "job":
			return show(ctx, q, newTable(jobColumns, wide).print, jobLister(api, selector))
		case !selected.isEmpty():
			return errors.New("-q and -l select only jobs; remove them")
		case kind == "queue":
			return show(ctx, q, queueTree(wide), api.ListQueues)
		case kind == "cluster":
			return show(ctx, q, newTable(clusterColumns, wide).print, api.ListClusters)
		case kind == "node":
			return show(ctx, q, newTable(nodeColumns, wide).print, api.ListNodes)
		case kind == "reservation":
			return show(ctx, q, calendar(wide), api.ListReservations)
		case kind == "token":
			return show(ctx, q, newTable(tokenColumns, wide).print, api.ListTokens)
		default:
			return show(ctx, q, newTable(brokerColumns, wide).print, api.ListBrokers)
		}
	})
	return cmd
}

type page[M any] interface {
	GetItems() []M
	GetNextPageToken() string
}

type lister[P any] func(context.Context, *musterv1.ListRequest, ...grpc.CallOption) (P, error)

func fetch[M any, P page[M]](ctx context.Context, name string, list lister[P]) (items []M, err error) {
	for request := (&musterv1.ListRequest{Name: name}); ; {
		page, err := list(ctx, request)
		if err != nil {
			return nil, err
		}
		items = append(items, page.GetItems()...)
		if request.PageToken = page.GetNextPageToken(); request.PageToken == "" {
			return items, nil
		}
	}
}

func show[M proto.Message, P page[M]](ctx context.Context, q query, printTable func([]M) error, list lister[P]) error {
	next := func() error { return nil }
	if q.watch {
		changes, err := q.api.Watch(ctx, new(musterv1.WatchRequest))
		if err != nil {
			return err
		}
		next = func() error { return changes.RecvMsg(new(musterv1.WatchResponse)) }
	}
	var shown []M
	for first := true; first || q.watch; first = false {
		if err := next(); err != nil {
			return err
		}
		items, err := fetch[M](ctx, q.name, list)
		switch {
		case err != nil:
		case q.output == "" || q.output == "wide":
			err = printTable(items)
		case first || !slices.EqualFunc(items, shown, func(a, b M) bool { return proto.Equal(a, b) }):
			shown, err = items, printDocuments(q, items)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func printDocuments[M proto.Message](q query, items []M) (err error) {
	docs := make([]json.RawMessage, len(items))
	for i, item := range items {
		if docs[i], err = document.JSON(item); err != nil {
			return err
		}
	}
	var value any = map[string][]json.RawMessage{"items": docs}
	switch {
	case q.name == "":
	case len(docs) == 1:
		value = docs[0]
	default:
		return fmt.Errorf("%d things match %q; drop -q and -l, or name a node as CLUSTER/NODE", len(docs), q.name)
	}
	if q.output == "json" {
		out := json.NewEncoder(os.Stdout)
		out.SetIndent("", "  ")
		out.SetEscapeHTML(false)
		return out.Encode(value)
	}
	text, err := yaml.Marshal(value)
	if err == nil && q.watch {
		text = append([]byte("---\n"), text...)
	}
	if err == nil {
		_, err = os.Stdout.Write(text)
	}
	return err
}
