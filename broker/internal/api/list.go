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

func (p *pager[M]) add(key string, item M) bool {
	if p.bytes += proto.Size(item); (p.bytes > pageBytes || len(p.items) == int(p.most)) && len(p.items) > 0 {
		p.next = key
		return false
	}
	p.items = append(p.items, item)
	return true
}

func (s *server) ListJobs(ctx context.Context, req *musterv1.ListJobsRequest) (*musterv1.ListJobsResponse, error) {
	var first uint64
	if token := req.GetPageToken(); token != "" {
		if first, _ = strconv.ParseUint(token, 10, 64); first == 0 {
			return nil, badToken(token)
		}
	}
	round, err := s.round(ctx)
	if err != nil {
		return nil, err
	}
	ids, err := round.View().Search(auth.From(ctx).GetName(), req, federation.JobID(first))
	if err != nil {
		return nil, err
	}
	p := pager[*musterv1.Job]{most: req.GetPageSize()}
	for id := range ids {
		if !p.add(strconv.FormatUint(uint64(id), 10), s.job(ctx, round, id)) {
			break
		}
	}
	return &musterv1.ListJobsResponse{Items: p.items, NextPageToken: p.next}, nil
}

func (s *server) ListQueues(ctx context.Context, req *musterv1.ListRequest) (*musterv1.ListQueuesResponse, error) {
	round, err := s.round(ctx)
	if err != nil {
		return nil, err
	}
	p, err := list("queue", req, slices.Values(round.Queues()), (*musterv1.Queue).GetName)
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
	p, err := list("node", &musterv1.ListRequest{Name: req.GetName(), PageSize: req.GetPageSize()}, view.Nodes(cluster, name),
		func(n *musterv1.Node) string { return n.GetCluster() + "/" + n.GetName() })
	return &musterv1.ListNodesResponse{Items: p.items, NextPageToken: p.next}, err
}

func (s *server) ListReservations(ctx context.Context, req *musterv1.ListRequest) (*musterv1.ListReservationsResponse, error) {
	view, err := s.view(ctx)
	if err != nil {
		return nil, err
	}
	p, err := list("reservation", req, view.Reservations(max(req.GetName(), req.GetPageToken()), time.Now()), (*musterv1.Reservation).GetName)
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
			return nil, badToken(token)
		}
		req.Start = timestamppb.New(start)
	}
	usage, err := view.Usage(req, time.Now())
	p := pager[*musterv1.Usage]{most: req.GetPageSize()}
	for _, step := range usage {
		if !p.add(step.GetStart().AsTime().Format(time.RFC3339Nano), step) {
			break
		}
	}
	return &musterv1.ListUsageResponse{Items: p.items, NextPageToken: p.next}, err
}

func badToken(token string) error {
	return refuse(musterv1.Refusal_Invalid, "%q is not a page token; pass the nextPageToken of the page before", token)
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
		if key >= req.GetPageToken() && (name == "" || name == key || name == item.GetName()) && !p.add(key, item) {
			break
		}
	}
	if name != "" && len(p.items) == 0 {
		return p, refuse(musterv1.Refusal_NotFound, "there is no %s %q; `muster get %[1]ss` lists them", kind, name)
	}
	return p, nil
}
