package transcript

import (
	"fmt"
	"hash/fnv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Observation is all that can be read from a state, under keys such as "job sim-7" and "record of queue lab". It has
// the API's documents, the pieces that each cluster is sent, and the records of a snapshot.
type Observation map[string]proto.Message

const recordPrefix = "record of "

// IsRecord reports whether a key is that of a snapshot's record.
func IsRecord(key string) bool { return strings.HasPrefix(key, recordPrefix) }

// Observe reads a state, at the state's own time.
func Observe(view *federation.View) Observation {
	o := Observation{}
	var now time.Time
	for record := range view.Records() {
		if header := record.GetHeader(); header != nil {
			now = time.Unix(0, header.GetTime())
		}
		if job := record.GetJob(); job != nil {
			doc := view.Job(federation.JobID(job.GetId()))
			o["job "+doc.GetStatus().GetId()] = doc
		}
		if receipt := record.GetReceipt(); receipt != nil {
			record = plainReceipt(receipt)
		}
		o[recordPrefix+subject(record)] = record
	}
	o.addFleet(view)
	o.addQueues(view, now)
	for reservation := range view.Reservations("", now) {
		o["reservation "+reservation.GetName()] = reservation
	}
	for _, token := range view.Tokens(now) {
		o["token "+token.GetName()] = token
	}
	for cluster, key := range view.Keys() {
		o["key "+cluster] = &musterv1.Credentials{Cluster: cluster, Key: key}
	}
	for _, message := range o {
		Strip(message)
	}
	return o
}

func (o Observation) addFleet(view *federation.View) {
	for _, cluster := range view.Clusters() {
		o["cluster "+cluster.GetName()] = cluster
	}
	for node := range view.Nodes("", "") {
		o["node "+node.GetCluster()+"/"+node.GetName()] = node
	}
	for name, member := range view.Members() {
		o["pieces "+name] = &busv1.Down{Origin: view.Origin(), Paused: view.Paused(), Revision: member.Revision, Update: view.Pieces(name)}
	}
}

// addQueues runs a round only because nothing else lists queues. Strip removes what the round worked out.
func (o Observation) addQueues(view *federation.View, now time.Time) {
	round := federation.NewPlanner(federation.Settings{}).Round(view, now)
	for _, queue := range round.Queues() {
		o["queue "+queue.GetName()] = queue
		usage, _ := view.Usage(&musterv1.ListUsageRequest{Queue: queue.GetName()}, now) // The queue exists.
		if len(usage) > 0 {
			o["usage "+queue.GetName()] = &musterv1.ListUsageResponse{Items: usage}
		}
	}
}

// Strip removes from a document what a later version is free to change: the planner's opinions, and the wording of
// messages. It leaves other kinds of message alone, so the words that Apply stores are still compared in the records.
func Strip(message proto.Message) {
	switch doc := message.(type) {
	case *musterv1.Job:
		doc.Status.Message = ""
		doc.Status.Placement = ""
		if doc.Status.State == musterv1.JobStatus_Pending {
			doc.Status.Reason = ""
		}
		for _, attempt := range doc.Status.Attempts {
			attempt.Message = ""
		}
	case *musterv1.Queue:
		status := &musterv1.QueueStatus{Used: doc.Status.Used, Guarantee: doc.Status.Guarantee, Clusters: map[string]*musterv1.LocalShare{}}
		for name, share := range doc.Status.Clusters {
			status.Clusters[name] = &musterv1.LocalShare{Used: share.Used, Guarantee: share.Guarantee}
		}
		doc.Status = status
	case *musterv1.Reservation:
		doc.Status.Message = presence(doc.Status.Message)
	}
}

// presence keeps only whether there is a text.
func presence(text string) string {
	if text == "" {
		return ""
	}
	return "some text"
}

// Result returns what Apply answered, without the wording.
func Result(applied []*musterv1.Applied, refusal *musterv1.Refusal) *logv1.Receipt {
	result := new(logv1.Receipt)
	for _, a := range applied {
		result.Applied = append(result.Applied, &musterv1.Applied{
			Change: a.GetChange(), Name: a.GetName(), Id: a.GetId(), Warning: presence(a.GetWarning()), Slot: presence(a.GetSlot()),
		})
	}
	if refusal != nil {
		result.Refusal = &musterv1.Refusal{Kind: refusal.GetKind(), Document: refusal.GetDocument(), Field: refusal.GetField()}
	}
	return result
}

// plainReceipt returns the record of a receipt without its wording.
func plainReceipt(record *logv1.ReceiptRecord) *logv1.Record {
	receipt := new(logv1.Receipt)
	if err := proto.Unmarshal(record.GetReceipt(), receipt); err != nil {
		panic(err) // Apply encoded it.
	}
	plain := proto.CloneOf(record)
	plain.Receipt = Encode(Result(receipt.GetApplied(), receipt.GetRefusal()))
	return &logv1.Record{Kind: &logv1.Record_Receipt{Receipt: plain}}
}

// subject names the thing that a record describes.
func subject(record *logv1.Record) string {
	switch kind := record.GetKind().(type) {
	case *logv1.Record_Header:
		return "the federation"
	case *logv1.Record_Token:
		return "token " + kind.Token.GetName()
	case *logv1.Record_Key:
		return "key " + kind.Key.GetCluster()
	case *logv1.Record_Queue:
		return "queue " + kind.Queue.GetName()
	case *logv1.Record_Cluster:
		return "cluster " + kind.Cluster.GetSpec().GetName()
	case *logv1.Record_Node:
		return "node " + kind.Node.GetCluster() + "/" + kind.Node.GetName()
	case *logv1.Record_Reservation:
		return "reservation " + kind.Reservation.GetSpec().GetName()
	case *logv1.Record_Job:
		return fmt.Sprint("job ", kind.Job.GetId())
	case *logv1.Record_Receipt:
		return fmt.Sprintf("receipt %q in period %d", kind.Receipt.GetRequest(), kind.Receipt.GetPeriod())
	}
	// A kind that came later has no name here, so its content stands for one.
	return fmt.Sprintf("%T %x", record.GetKind(), Encode(record))
}

// Digest sums up a snapshot's records, in their order. It is cheap enough to take after every command, and so finds the
// one at which two states part. Of a receipt it takes only the key, since the command's Result has the rest.
func Digest(view *federation.View) uint64 {
	hash := fnv.New64a()
	for record := range view.Records() {
		if receipt := record.GetReceipt(); receipt != nil {
			hash.Write(receipt.GetRequest())
		} else {
			hash.Write(Encode(record))
		}
	}
	return hash.Sum64()
}
