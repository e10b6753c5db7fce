package state

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-sched/muster/federation/internal/cost"
	"github.com/muster-sched/muster/federation/internal/gang"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/internal/ability"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Terms are what rules read of a job's document, but for its name and priority. Most jobs share theirs with many others.
type Terms struct {
	LineKey
	Shape     *Shape
	LostAfter time.Duration
	GrowAfter time.Duration
	// ForgivenAfter is how long the job waits until its Served is 0 again.
	ForgivenAfter time.Duration
	Retries       int16
	OnClusterLost Policy
	// RetriesAtTimeLimit is its onTimeLimit.
	RetriesAtTimeLimit bool
	// EndingSets has a bit for each pod set with endsJob.
	EndingSets uint32
	// Workdir and Interactive are as in its document.
	Workdir, Interactive string
	// Array is set for an array and for its tasks.
	Array *Array
}

// sharedTerms has the terms and shapes that were met lately, for later jobs to share.
type sharedTerms struct {
	terms  map[Terms]*Terms
	shapes map[string]*Shape
	key    shapeKey // a buffer to use again
}

// sharedTerms starts again at this size, since nothing tells it which terms are gone.
const maxSharedTerms = 1 << 17

func (s *sharedTerms) makeRoom() {
	if s.terms == nil || len(s.terms) >= maxSharedTerms {
		*s = sharedTerms{terms: map[Terms]*Terms{}, shapes: map[string]*Shape{}}
	}
}

// termsOf returns those of a checked document. With booked, the job waits for its reservation.
func (s *State) termsOf(owner string, doc *musterv1.Job, shape *Shape, booked bool) *Terms {
	t := Terms{
		LineKey: LineKey{
			Queue:       doc.GetQueue(),
			ShapeKey:    shape.Key,
			Owner:       owner,
			GracePeriod: duration(doc.GetGracePeriod()),
			TimeLimit:   duration(doc.GetTimeLimit()),
		},
		Shape:         shape,
		LostAfter:     duration(doc.GetLostAfter()),
		GrowAfter:     duration(doc.GetGrowAfter()),
		Retries:       int16(doc.GetRetries()),
		OnClusterLost: Policies[doc.GetOnClusterLost()],

		RetriesAtTimeLimit: doc.GetOnTimeLimit() == "retry",
		Workdir:            doc.GetWorkdir(),
		Interactive:        doc.GetInteractive(),
	}
	for i, set := range doc.GetPodSets() {
		t.EndingSets |= uint32(bit(set.GetEndsJob())) << i
	}
	if queue := s.Queues.Get(t.Queue); queue != nil {
		t.Queue = queue.Name // A string compares fastest with itself.
	}
	if booked {
		t.Reservation, t.Stage = doc.GetReservation(), doc.GetStage()
	}
	return s.share(t)
}

// share returns terms that are equal to the given ones, and that other jobs may have too. Those of an array are not shared, since
// they would keep its document in memory.
func (s *State) share(t Terms) *Terms {
	if t.Array != nil {
		return new(t)
	}
	s.shared.makeRoom()
	terms := s.shared.terms[t]
	if terms == nil {
		terms = new(t)
		s.shared.terms[t] = terms
	}
	return terms
}

// duration reads one that was checked, or is empty for none.
func duration(text string) time.Duration {
	if text == "" {
		return 0
	}
	d, _ := time.ParseDuration(text)
	return d
}

// FormatDuration writes one in canonical form, which has no zeros at its end.
func FormatDuration(d time.Duration) string {
	text := d.String()
	switch {
	case d == 0 || d%time.Minute != 0:
		return text
	case d%time.Hour == 0:
		return strings.TrimSuffix(text, "0m0s")
	}
	return strings.TrimSuffix(text, "0s")
}

// unbook makes the job an ordinary one, which does not wait for a reservation.
func (j *Job) unbook() {
	if j.Reservation != "" {
		j.Terms = new(*j.Terms)
		j.Reservation, j.Stage = "", ""
		j.BookedPlace = nil
	}
}

// setAvoid gives the job another list of clusters and nodes to avoid.
func (j *Job) setAvoid(names []string) {
	j.Terms = j.WithShape(j.Shape.Avoiding(names))
}

// WithShape returns a copy of the terms that has another shape.
func (t *Terms) WithShape(shape *Shape) *Terms {
	next := *t
	next.Shape, next.ShapeKey = shape, shape.Key
	return &next
}

// shapeOf returns that of a checked document. Only level 1 refuses one.
func (s *State) shapeOf(doc *musterv1.Job, overlays []*logv1.Overlay) (*Shape, *musterv1.Refusal) {
	s.shared.makeRoom()
	s.shared.key = s.shared.key[:0].job(doc, overlays)
	if shape := s.shared.shapes[string(s.shared.key)]; shape != nil {
		return shape, nil
	}

	shape := &Shape{
		Key:              string(s.shared.key),
		MaxClusters:      int(doc.GetMaxClusters()),
		Cluster:          doc.GetCluster(),
		ClusterSelector:  doc.GetClusterSelector(),
		SameClusterLabel: doc.GetSameClusterLabel(),
		overlays:         overlays,
	}
	names := s.Resources
	for i, set := range doc.GetPodSets() {
		overlay := overlayOf(i, overlays)
		var refusal *musterv1.Refusal
		names, refusal = s.withFirstSeen(names, fmt.Sprintf("podSets[%d].resources", i), requestsOf(set, overlay))
		if refusal != nil {
			return nil, refusal
		}
		shape.Sets = append(shape.Sets, PodSetOf(doc, i, overlay, names))
	}
	s.Resources = names
	s.shared.shapes[shape.Key] = shape
	return shape, nil
}

// PodSetOf returns pod set i of a checked job, whose overlay may be nil.
func PodSetOf(doc *musterv1.Job, i int, overlay *logv1.Overlay, names resource.Names) PodSet {
	set := doc.GetPodSets()[i]
	requests := requestsOf(set, overlay)
	var models []string
	if len(set.GetGpuModels()) > 0 {
		models = set.GetGpuModels()
	}
	return PodSet{
		HasGPUs:      resource.HasGPUs(requests),
		NamesModels:  models != nil,
		Models:       models,
		Range:        Sizes(set),
		Request:      names.Vector(requests),
		Unoffered:    names.Unknown(requests),
		NodeSelector: set.GetNodeSelector(),
		NodeAffinity: nodeAffinityOf(overlay.GetNodeAffinity()),
		Tolerations:  tolerationsOf(overlay.GetTolerations(), requests),
		Needs:        ability.Needed(set) | ability.NeededByJob(doc) | ability.KnownAt(level.Supported, overlay.GetNeeds()),
		Privileges:   privilegesOf(overlay),
		Queue:        queueThatAsks(doc, overlay),
		Class:        cost.Classes[set.GetClass()],
		Spread:       Spread{set.GetSpread().GetKey(), int(set.GetSpread().GetMaxSkew())},
		Pack:         Pack{set.GetPack().GetKey(), set.GetPack().GetRequired()},
	}
}

// queueThatAsks returns a job's queue if a set's overlay has privileges. Only then does the queue decide where the set fits.
func queueThatAsks(doc *musterv1.Job, overlay *logv1.Overlay) string {
	if len(overlay.GetPrivileges()) == 0 {
		return ""
	}
	return doc.GetQueue()
}

// Sizes returns the sizes that a checked pod set allows.
func Sizes(set *musterv1.PodSet) gang.Range {
	return gang.Range{Min: int(set.GetMinCount()), Max: int(set.GetCount()), Step: int(set.GetStep())}
}

// overlayOf returns that of a pod set, or nil.
func overlayOf(podSet int, overlays []*logv1.Overlay) *logv1.Overlay {
	for _, overlay := range overlays {
		if int(overlay.GetPodSet()) == podSet {
			return overlay
		}
	}
	return nil
}

// requestsOf returns what one pod of a set takes. The overlay may be nil.
func requestsOf(set *musterv1.PodSet, overlay *logv1.Overlay) map[string]string {
	if overlay == nil {
		return set.GetResources()
	}
	return overlay.GetRequests()
}

// A shapeKey spells out, without ambiguity, all of a document that decides where it fits.
type shapeKey []byte

func (k shapeKey) job(doc *musterv1.Job, overlays []*logv1.Overlay) shapeKey {
	k = append(k, ':') // Shape.Avoiding puts its names before this.
	k = k.numbers(doc.GetMaxClusters()).pairs(doc.GetClusterSelector()).texts(doc.GetSameClusterLabel())
	if needs := ability.NeededByJob(doc); needs != 0 || doc.GetCluster() != "" {
		k = append(k, '+').numbers(int32(needs)).texts(doc.GetCluster())
	}
	for i, set := range doc.GetPodSets() {
		overlay, spread, pack := overlayOf(i, overlays), set.GetSpread(), set.GetPack()
		k = k.pairs(requestsOf(set, overlay)).pairs(set.GetNodeSelector())
		k = k.texts(set.GetClass(), spread.GetKey(), pack.GetKey())
		k = k.numbers(set.GetCount(), set.GetMinCount(), set.GetStep(), spread.GetMaxSkew())
		k = k.numbers(bit(pack.GetRequired()), bit(set.GetImage() != ""), bit(overlay != nil))
		if overlay != nil {
			k = k.texts(string(mustMarshal(overlay)))
		}
		if queue := queueThatAsks(doc, overlay); queue != "" {
			k = k.texts(queue)
		}
		if models := set.GetGpuModels(); len(models) > 0 {
			k = append(k, 'm').numbers(int32(len(models))).texts(models...)
		}
	}
	return k
}

func (k shapeKey) numbers(all ...int32) shapeKey {
	for _, n := range all {
		k = append(strconv.AppendInt(k, int64(n), 10), ' ')
	}
	return k
}

func (k shapeKey) texts(all ...string) shapeKey {
	for _, text := range all {
		k = append(k.numbers(int32(len(text))), text...)
	}
	return k
}

func (k shapeKey) pairs(m map[string]string) shapeKey {
	names := slices.AppendSeq(make([]string, 0, 8), maps.Keys(m))
	slices.Sort(names)
	k = k.numbers(int32(len(names)))
	for _, name := range names {
		k = k.texts(name, m[name])
	}
	return k
}

func bit(set bool) int32 {
	if set {
		return 1
	}
	return 0
}
