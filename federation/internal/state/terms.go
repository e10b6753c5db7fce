package state

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/muster-sched/muster/federation/internal/cost"
	"github.com/muster-sched/muster/federation/internal/spec"
	"github.com/muster-sched/muster/internal/ability"
	"github.com/muster-sched/muster/internal/podspec"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Terms are what rules read of a job's document, but for its name and priority. Most jobs share theirs with many others.
type Terms struct {
	LineKey
	Shape         *Shape
	LostAfter     time.Duration
	Retries       int16
	OnClusterLost spec.Policy
}

// A glossary has the terms and shapes that were met lately, for later jobs to share. No decision rests on what it has.
type glossary struct {
	terms  map[Terms]*Terms
	shapes map[string]*Shape
	key    shapeKey // to be used again
}

// The glossary starts again at this size, since nothing tells it which terms are gone.
const maxTerms = 1 << 17

// setTerms gives a job those of its checked document.
func (s *State) setTerms(job *Job, owner string, doc *musterv1.Job, booked bool) *musterv1.Refusal {
	g := &s.glossary
	if g.terms == nil || len(g.terms) == maxTerms {
		g.terms, g.shapes = map[Terms]*Terms{}, map[string]*Shape{}
	}
	shape, refusal := s.shapeOf(doc)
	if refusal != nil {
		return refusal
	}
	t := Terms{
		LineKey: LineKey{Queue: doc.GetQueue(), ShapeKey: shape.Key, Owner: owner, GracePeriod: duration(doc.GetGracePeriod()), TimeLimit: duration(doc.GetTimeLimit())},
		Shape:   shape, LostAfter: duration(doc.GetLostAfter()), Retries: int16(doc.GetRetries()), OnClusterLost: spec.Policies[doc.GetOnClusterLost()],
	}
	if queue := s.Queues.Get(t.Queue); queue != nil {
		t.Queue = queue.Name // one string compares with itself the fastest
	}
	if booked {
		t.Reservation, t.Stage = doc.GetReservation(), doc.GetStage()
	}
	if job.Terms = g.terms[t]; job.Terms == nil {
		job.Terms = new(t)
		g.terms[t] = job.Terms
	}
	return nil
}

// duration reads one that was checked, or is empty for none.
func duration(text string) time.Duration {
	d, _ := time.ParseDuration(cmp.Or(text, "0"))
	return d
}

// unbook makes it an ordinary job.
func (j *Job) unbook() {
	if j.Reservation != "" {
		j.Terms = new(*j.Terms)
		j.Reservation, j.Stage = "", ""
		j.BookedPlace = nil
	}
}

// setAvoid gives it another list of clusters to avoid.
func (j *Job) setAvoid(clusters []string) {
	j.Terms = new(*j.Terms)
	j.Shape = j.Shape.avoiding(clusters)
	j.ShapeKey = j.Shape.Key
}

// A shapeKey spells out, without ambiguity, all of a document that decides where it fits.
type shapeKey []byte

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

func (s *State) shapeOf(doc *musterv1.Job) (*Shape, *musterv1.Refusal) {
	key := append(s.glossary.key[:0], ':').numbers(doc.GetMaxClusters()).pairs(doc.GetClusterSelector()).texts(doc.GetSameClusterLabel())
	for _, set := range doc.GetPodSets() {
		key = key.pairs(requests(set)).pairs(set.GetNodeSelector()).texts(set.GetClass(), set.GetSpread().GetKey(), set.GetPack().GetKey()).
			numbers(set.GetCount(), set.GetMinCount(), set.GetStep(), set.GetSpread().GetMaxSkew(), bit(set.GetPack().GetRequired()), bit(set.GetImage() != ""))
		if key = key.numbers(bit(set.Kubernetes != nil)); set.Kubernetes != nil {
			key = key.texts(string(mustMarshal(podspec.OnlyTolerations(set.Kubernetes))))
		}
	}
	if s.glossary.key = key; s.glossary.shapes[string(key)] != nil {
		return s.glossary.shapes[string(key)], nil
	}
	shape := &Shape{Key: string(key), MaxClusters: int(doc.GetMaxClusters()), ClusterSelector: doc.GetClusterSelector(), SameClusterLabel: doc.GetSameClusterLabel()}
	names := s.Resources
	for i, set := range doc.GetPodSets() {
		sized := &musterv1.PodSet{Resources: requests(set), Kubernetes: set.Kubernetes}
		request, err := names.Vector(sized.GetResources())
		if err != nil {
			return nil, invalid(fmt.Sprintf("podSets[%d].resources", i), "%v", err)
		}
		shape.Sets = append(shape.Sets, PodSet{
			Range: spec.Sizes(set), Request: request, NodeSelector: set.GetNodeSelector(), Needs: ability.Needed(set), Class: cost.Classes[set.GetClass()],
			Tolerations: podspec.TolerationsOf(sized),
			Spread:      Spread{set.GetSpread().GetKey(), int(set.GetSpread().GetMaxSkew())}, Pack: Pack{set.GetPack().GetKey(), set.GetPack().GetRequired()},
		})
	}
	s.Resources, s.glossary.shapes[shape.Key] = names, shape
	return shape, nil
}

// requests returns the size of a pod, with its overlay.
func requests(set *musterv1.PodSet) map[string]string {
	if set.Kubernetes == nil {
		return set.GetResources()
	}
	return podspec.Requests(podspec.Merge(set))
}

func bit(set bool) int32 {
	if set {
		return 1
	}
	return 0
}
