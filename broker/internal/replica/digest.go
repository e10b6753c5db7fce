package replica

import (
	"crypto/sha256"
	"sync"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/broker/internal/latest"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/logv1"
)

// Digest sums up the state at a checkpoint. It is zero before the first.
type Digest struct {
	Index uint64
	Sum   [sha256.Size]byte
	// Took is how long it took to work out.
	Took time.Duration
}

// A digester works beside Apply, since a large state takes seconds to read. It skips the checkpoints that pass meanwhile,
// but for the last.
type digester struct {
	latest *latest.Value[Digest]

	mu      sync.Mutex
	next    *federation.View
	working bool
}

// take makes a View the next to be digested, and starts a worker if none runs.
func (d *digester) take(view *federation.View) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.next = view
	if !d.working {
		d.working = true
		go d.work()
	}
}

func (d *digester) work() {
	for view := d.pop(); view != nil; view = d.pop() {
		began := time.Now()
		sum := sumOf(view)
		d.latest.Set(Digest{Index: view.Index(), Sum: sum, Took: time.Since(began)})
	}
}

// pop returns the View that is due. If there is none, it notes that the worker is about to end.
func (d *digester) pop() *federation.View {
	d.mu.Lock()
	defer d.mu.Unlock()
	view := d.next
	d.next = nil
	d.working = view != nil
	return view
}

// sumOf hashes a View's snapshot, but for the answers in its receipts. Those hold messages, which a later version may word
// otherwise at the same feature level. What their commands did shows in the other records.
func sumOf(view *federation.View) [sha256.Size]byte {
	hash := sha256.New()
	encoding := protodelim.MarshalOptions{MarshalOptions: proto.MarshalOptions{Deterministic: true}}
	for record := range view.Records() {
		if receipt := record.GetReceipt(); receipt != nil {
			bare := &logv1.ReceiptRecord{Period: receipt.GetPeriod(), Request: receipt.GetRequest()}
			record = &logv1.Record{Kind: &logv1.Record_Receipt{Receipt: bare}}
		}
		_, _ = encoding.MarshalTo(hash, record) // a record that cannot be encoded is left out by all brokers alike
	}
	return [sha256.Size]byte(hash.Sum(nil))
}
