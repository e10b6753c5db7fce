package api

import (
	"context"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-sched/muster/broker/internal/auth"
	"github.com/muster-sched/muster/broker/internal/cause"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A page ends after this many bytes, well within what a gRPC client takes by default.
const pageBytes = 1 << 20

// A pager gathers one page. The token of the next is the key of the item that did not fit.
type pager[M proto.Message] struct {
	most  int32 // or 0 for any number
	items []M
	bytes int
	next  string
}

// add reports whether the item has fitted on the page. The first always does.
func (p *pager[M]) add(key string, item M) bool {
	p.bytes += proto.Size(item)
	isFull := p.bytes > pageBytes || len(p.items) == int(p.most)
	if isFull && len(p.items) > 0 {
		p.next = key
		return false
	}
	p.items = append(p.items, item)
	return true
}

func (s *server) GetJob(ctx context.Context, req *musterv1.GetJobRequest) (*musterv1.Job, error) {
	round, err := s.round(ctx)
	if err != nil {
		return nil, err
	}
	id, err := round.View().Find(auth.From(ctx).GetName(), req.GetJob())
	if err != nil {
		return nil, err
	}
	return s.job(ctx, round, id), nil
}

func (s *server) ListJobs(ctx context.Context, req *musterv1.ListJobsRequest) (*musterv1.ListJobsResponse, error) {
	first, err := firstJob(req.GetPageToken())
	if err != nil {
		return nil, err
	}
	round, err := s.round(ctx)
	if err != nil {
		return nil, err
	}
	ids, err := round.View().Search(auth.From(ctx).GetName(), req, first)
	if err != nil {
		return nil, err
	}
	p := pager[*musterv1.Job]{most: req.GetPageSize()}
	for id := range ids {
		if fits := p.add(strconv.FormatUint(uint64(id), 10), s.job(ctx, round, id)); !fits {
			break
		}
	}
	return &musterv1.ListJobsResponse{Items: p.items, NextPageToken: p.next}, nil
}

// firstJob returns the job at which a page starts, or 0 for the first page.
func firstJob(pageToken string) (federation.JobID, error) {
	if pageToken == "" {
		return 0, nil
	}
	id, err := strconv.ParseUint(pageToken, 10, 64)
	if err != nil || id == 0 {
		return 0, cause.BadPageToken.Err(cause.Args{"token": pageToken})
	}
	return federation.JobID(id), nil
}

func (s *server) ListQueues(ctx context.Context, req *musterv1.ListRequest) (*musterv1.ListQueuesResponse, error) {
	round, err := s.round(ctx)
	if err != nil {
		return nil, err
	}
	p, err := listByName("queue", req, round.QueuesFrom)
	return &musterv1.ListQueuesResponse{Items: p.items, NextPageToken: p.next}, err
}

func (s *server) ListClusters(ctx context.Context, req *musterv1.ListRequest) (*musterv1.ListClustersResponse, error) {
	view, err := s.view(ctx)
	if err != nil {
		return nil, err
	}
	p, err := list("cluster", req, slices.Values(view.Clusters()), (*musterv1.Cluster).GetName)
	return &musterv1.ListClustersResponse{Items: p.items, NextPageToken: p.next}, err
}

func (s *server) ListNodes(ctx context.Context, req *musterv1.ListRequest) (*musterv1.ListNodesResponse, error) {
	view, err := s.view(ctx)
	if err != nil {
		return nil, err
	}
	cluster, name, _ := strings.Cut(req.GetPageToken(), "/")
	// Nodes come by cluster and then by name, which is not the order of their keys. So list must not see the token.
	fromStart := &musterv1.ListRequest{Name: req.GetName(), PageSize: req.GetPageSize()}
	keyOf := func(n *musterv1.Node) string { return n.GetCluster() + "/" + n.GetName() }
	p, err := list("node", fromStart, view.Nodes(cluster, name), keyOf)
	return &musterv1.ListNodesResponse{Items: p.items, NextPageToken: p.next}, err
}

func (s *server) ListReservations(ctx context.Context, req *musterv1.ListRequest) (*musterv1.ListReservationsResponse, error) {
	view, err := s.view(ctx)
	if err != nil {
		return nil, err
	}
	from := func(name string) iter.Seq[*musterv1.Reservation] { return view.Reservations(name, time.Now()) }
	p, err := listByName("reservation", req, from)
	return &musterv1.ListReservationsResponse{Items: p.items, NextPageToken: p.next}, err
}

func (s *server) ListUsage(ctx context.Context, req *musterv1.ListUsageRequest) (*musterv1.ListUsageResponse, error) {
	view, err := s.view(ctx)
	if err != nil {
		return nil, err
	}
	if token := req.GetPageToken(); token != "" {
		start, err := time.Parse(time.RFC3339Nano, token)
		if err != nil {
			return nil, cause.BadPageToken.Err(cause.Args{"token": token})
		}
		req.Start = timestamppb.New(start)
	}
	steps, rest, err := view.UsagePage(req, time.Now())
	if err != nil {
		return nil, err
	}
	p := pager[*musterv1.Usage]{most: req.GetPageSize()}
	for _, step := range steps {
		if fits := p.add(step.GetStart().AsTime().Format(time.RFC3339Nano), step); !fits {
			break
		}
	}
	if p.next == "" && !rest.IsZero() {
		p.next = rest.UTC().Format(time.RFC3339Nano)
	}
	return &musterv1.ListUsageResponse{Items: p.items, NextPageToken: p.next}, nil
}

func (s *server) ListBrokers(ctx context.Context, req *musterv1.ListRequest) (*musterv1.ListBrokersResponse, error) {
	if _, err := s.view(ctx); err != nil {
		return nil, err
	}
	p, err := list("broker", req, slices.Values(s.Roster.Brokers()), (*musterv1.Broker).GetName)
	return &musterv1.ListBrokersResponse{Items: p.items, NextPageToken: p.next}, err
}

type named interface {
	proto.Message
	GetName() string
}

// list returns the page that a request asks for. The request may name an item by its name or by its key.
func list[M named](kind string, req *musterv1.ListRequest, items iter.Seq[M], keyOf func(M) string) (p pager[M], err error) {
	name := req.GetName()
	p.most = req.GetPageSize()
	for item := range items {
		key := keyOf(item)
		isWanted := name == "" || name == key || name == item.GetName()
		if !isWanted || key < req.GetPageToken() {
			continue
		}
		if fits := p.add(key, item); !fits {
			break
		}
	}
	if name != "" && len(p.items) == 0 {
		return p, cause.NotFound.Err(cause.Args{"kind": kind, "name": name})
	}
	return p, nil
}

// listByName is list for items that are costly to make, and that come in the order of their names from a given one on.
func listByName[M named](kind string, req *musterv1.ListRequest, from func(name string) iter.Seq[M]) (pager[M], error) {
	items := from(max(req.GetName(), req.GetPageToken()))
	if req.GetName() == "" {
		return list(kind, req, items, M.GetName)
	}
	var first []M // No later item has the name.
	for item := range items {
		first = append(first, item)
		break
	}
	return list(kind, req, slices.Values(first), M.GetName)
}
