package main

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"

	"github.com/muster-sched/muster/proto/client"
	"github.com/muster-sched/muster/proto/musterv1"
)

var (
	listedKinds  = []string{"jobs", "queues", "clusters", "nodes", "reservations", "usage", "brokers", "tokens"}
	deletedKinds = []string{"job", "queue", "cluster", "reservation", "broker"}
)

func singular(kind string) string { return strings.TrimSuffix(strings.ToLower(kind), "s") }

// parseKind takes either number, and returns the singular.
func parseKind(word string, known []string) (string, error) {
	if !slices.ContainsFunc(known, func(kind string) bool { return singular(kind) == singular(word) }) {
		return "", notAmong(word, "a kind that this command takes", known)
	}
	return singular(word), nil
}

// A name is only a convenience, so looking for one stops at these bounds however many there are.
const (
	namesPatience = time.Second
	namesPages    = 8
)

// liveNames returns the names of a kind, as far as the bounds and the brokers allow. A node's is CLUSTER/NODE.
func liveNames(ctx context.Context, api musterv1.AdminClient, kind string) []string {
	ctx, cancel := context.WithTimeout(ctx, namesPatience)
	defer cancel()
	switch kind {
	case "job":
		return slices.Sorted(slices.Values(ownJobs(ctx, api)))
	case "queue":
		return firstNames(ctx, api.ListQueues, (*musterv1.Queue).GetName)
	case "cluster":
		return firstNames(ctx, api.ListClusters, (*musterv1.Cluster).GetName)
	case "node":
		return firstNames(ctx, api.ListNodes, func(n *musterv1.Node) string { return n.GetCluster() + "/" + n.GetName() })
	case "model":
		byCluster := firstNames(ctx, api.ListClusters, func(c *musterv1.Cluster) string {
			return strings.Join(slices.Collect(maps.Keys(c.GetStatus().GetGpuModels())), " ")
		})
		return slices.Compact(slices.Sorted(strings.FieldsSeq(strings.Join(byCluster, " "))))
	case "reservation":
		return firstNames(ctx, api.ListReservations, (*musterv1.Reservation).GetName)
	case "broker":
		return firstNames(ctx, api.ListBrokers, (*musterv1.Broker).GetName)
	case "token":
		return firstNames(ctx, api.ListTokens, (*musterv1.Token).GetName)
	}
	return nil
}

// firstNames leaves out the items for which name returns nothing.
func firstNames[M any, P page[M]](ctx context.Context, list lister[P], name func(M) string) (names []string) {
	request := new(musterv1.ListRequest)
	for range namesPages {
		page, _ := list(ctx, request) // one that fails is empty, and the last
		for _, item := range page.GetItems() {
			if name := name(item); name != "" {
				names = append(names, printable(name))
			}
		}
		request.PageToken = page.GetNextPageToken()
		if request.PageToken == "" {
			break
		}
	}
	return names
}

// ownJobs leaves out other owners' jobs, whose names do not find them. That is also how it tells who the caller is.
func ownJobs(ctx context.Context, api musterv1.AdminClient) []string {
	caller := ""
	tried := map[string]bool{} // by owner
	newest := func(ctx context.Context, r *musterv1.ListRequest, _ ...grpc.CallOption) (*musterv1.ListJobsResponse, error) {
		return api.ListJobs(ctx, &musterv1.ListJobsRequest{NewestFirst: true, PageToken: r.GetPageToken()})
	}
	return firstNames(ctx, newest, func(job *musterv1.Job) string {
		owner := job.GetStatus().GetOwner()
		if caller == "" && !tried[owner] {
			own, _ := getJob(ctx, api, job.GetName()) // or there is none
			caller = own.GetStatus().GetOwner()
			tried[owner] = true
		}
		return when(owner == caller, job.GetName())
	})
}

// namesakes says which other owners have a job of a name, and its ids. It returns nothing for any other kind.
func namesakes(ctx context.Context, api musterv1.AdminClient, kind, ref string) string {
	if kind != "job" {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, namesPatience)
	defer cancel()
	name, _, _ := strings.Cut(ref, ":")
	search := func(ctx context.Context, r *musterv1.ListRequest, _ ...grpc.CallOption) (*musterv1.ListJobsResponse, error) {
		return api.ListJobs(ctx, &musterv1.ListJobsRequest{Search: name, NewestFirst: true, PageToken: r.GetPageToken()})
	}
	found := firstNames(ctx, search, func(job *musterv1.Job) string {
		return when(job.GetName() == name, job.GetStatus().GetOwner()+" has one, with the id "+job.GetStatus().GetId()+ref[len(name):])
	})
	const shown = 5
	return strings.Join(found[:min(len(found), shown)], ", and ")
}

// missingName returns what an error says does not exist, or nothing.
func missingName(err error) (kind, name string) {
	if cause := client.FindCause(err, "NotFound"); cause != nil {
		return cause.GetArgs()["kind"], cause.GetArgs()["name"]
	}
	if cause := client.FindCause(err, "NoSuchDependency"); cause != nil {
		return "job", cause.GetArgs()["job"]
	}
	if cause := client.FindCause(err, "NoSuchQueue"); cause != nil {
		return "queue", cause.GetArgs()["queue"]
	}
	if cause := client.FindCause(err, "NoSuchReservation"); cause != nil {
		return "reservation", cause.GetArgs()["reservation"]
	}
	return "", ""
}

// withHint puts a hint after the last place where a message quotes a name, or else at its end.
func withHint(message, name, hint string) string {
	quoted := strconv.Quote(name)
	start := strings.LastIndex(message, quoted)
	if start < 0 {
		return message + hint
	}
	end := start + len(quoted)
	return message[:end] + hint + message[end:]
}
