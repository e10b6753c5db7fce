package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/google/renameio/v2"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/document"
	"github.com/muster-sched/muster/internal/fault"
	"github.com/muster-sched/muster/proto/client"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// readFleet reads a file of clusters and queues that a new federation would take.
func readFleet(name string, r io.Reader) (*document.Fleet, error) {
	fleet, err := document.ReadFleet(name, r, federation.Check)
	if err != nil {
		return nil, err
	}
	submit := &logv1.Submit{Documents: fleet.Documents}
	_, err = federation.NewState().Apply(&logv1.Command{Op: &logv1.Command_Submit{Submit: submit}})
	return fleet, fleet.Locate(err)
}

// applyFleet brings a broker in line with a fleet file. The record lists the documents that the last start applied.
func applyFleet(ctx context.Context, admin client.Config, fleet *document.Fleet, record string) error {
	api, err := client.New(admin)
	if err != nil {
		return err
	}
	defer api.Close()
	clusters, err := fetch[*musterv1.Cluster](ctx, "", api.ListClusters)
	if err != nil {
		return err
	}
	removeFormerClusters(ctx, api, clusters, fleet)

	// Only what has changed in the file is applied, or each start would undo what users have done since. A state that
	// has clusters but no record comes from a backup.
	before, err := os.ReadFile(record)
	restored := err != nil && len(clusters) > 0
	var sums []byte
	var changed []*musterv1.Document
	for _, doc := range fleet.Documents {
		data, _ := proto.MarshalOptions{Deterministic: true}.Marshal(doc) // it was checked
		sum := fmt.Appendf(nil, "%x\n", sha256.Sum256(data))
		sums = append(sums, sum...)
		if !restored && !bytes.Contains(before, sum) {
			changed = append(changed, doc)
		}
	}
	_, err = api.Apply(ctx, &musterv1.ApplyRequest{Documents: changed})
	if refusal := musterv1.AsRefusal(err); refusal != nil {
		return fleet.Locate(fault.Edit(refusal, func(r *musterv1.Refusal) {
			r.Document = int32(slices.Index(fleet.Documents, changed[r.GetDocument()]))
		}))
	}
	if err != nil {
		return err
	}
	return renameio.WriteFile(record, sums, 0o600)
}

// removeFormerClusters deletes those of an earlier fleet, since no agent can come back to them.
func removeFormerClusters(ctx context.Context, api musterv1.AdminClient, clusters []*musterv1.Cluster, fleet *document.Fleet) {
	for _, c := range clusters {
		hasHadAgent := c.GetStatus().GetBackend() != ""
		if !hasHadAgent || fleet.Cluster(c.GetName()) != nil {
			continue
		}
		request := &musterv1.DeleteRequest{Kind: &musterv1.DeleteRequest_Cluster{Cluster: c.GetName()}}
		if _, err := api.Delete(ctx, request); err != nil {
			note("a cluster has left the fleet, and has no agent: %s", status.Convert(err).Message())
		}
	}
}

// warnOfQueues says what is amiss with the queues, now that the nodes are known.
func warnOfQueues(ctx context.Context, admin client.Config) {
	api, err := client.New(admin)
	if err != nil {
		return
	}
	defer api.Close()
	queues, _ := fetch[*musterv1.Queue](ctx, "", api.ListQueues) // a broker that has failed says so itself
	for _, queue := range queues {
		warn("queue", queue.GetName(), queue.GetStatus().GetWarning())
	}
}
