package dashboard

import (
	"net/http"
	"slices"
	"strings"

	"github.com/muster-sched/muster/proto/musterv1"
)

const jobsPerPage = 50

type jobsPage struct {
	// Tabs has one for all states, and then one for each.
	Tabs []stateTab
	// Counted is false if the tabs have no numbers. To count by label, every job would have to be decoded.
	Counted bool
	Rows    []jobRow
	Older   string
	// Problem says what is wrong with the filter.
	Problem string
}

type stateTab struct {
	State string
	Jobs  int
}

type jobRow struct {
	*musterv1.Job
	Grid []taskCell
}

func (d *dashboard) jobs(r *http.Request) (p jobsPage, _ error) {
	request := filter(r)
	response, err := d.api.ListJobs(r.Context(), request)
	if refusal := musterv1.AsRefusal(err); refusal != nil && refusal.GetKind() != musterv1.Refusal_Exhausted {
		p.Problem = refusal.GetMessage()
	} else if err != nil {
		return p, err
	}
	for _, job := range response.GetItems() {
		p.Rows = append(p.Rows, d.row(job, rowCells))
	}
	p.Older = response.GetNextPageToken()
	p.Counted = len(request.GetSelector().GetLabels()) == 0
	p.Tabs = stateTabs(d.door.Replica.View.Get().JobStates(request))
	return p, nil
}

func stateTabs(counts map[musterv1.JobStatus_State]int) []stateTab {
	tabs := []stateTab{{State: ""}}
	for state := musterv1.JobStatus_Pending; state <= musterv1.JobStatus_Cancelled; state++ {
		tabs = append(tabs, stateTab{State: state.String(), Jobs: counts[state]})
		tabs[0].Jobs += counts[state]
	}
	return tabs
}

// filter reads the form. Its search has any number of LABEL=VALUE, and part of a name.
func filter(r *http.Request) *musterv1.ListJobsRequest {
	selector := &musterv1.JobSelector{Queue: param(r, "queue"), Labels: map[string]string{}}
	request := &musterv1.ListJobsRequest{
		Selector: selector, Owner: param(r, "owner"), NewestFirst: true, PageToken: param(r, "from"), PageSize: jobsPerPage,
	}
	if state := musterv1.JobStatus_State_value[param(r, "state")]; state != 0 {
		request.States = []musterv1.JobStatus_State{musterv1.JobStatus_State(state)}
	}
	for word := range strings.FieldsSeq(param(r, "search")) {
		if key, value, isLabel := strings.Cut(word, "="); isLabel {
			selector.Labels[key] = value
		} else {
			request.Search = strings.TrimSpace(request.GetSearch() + " " + word)
		}
	}
	return request
}

// placed leaves out the pods of an attempt that was given up.
func (j jobRow) placed() []*musterv1.Pod {
	if j.GetStatus().GetState() == musterv1.JobStatus_Pending {
		return nil
	}
	return j.GetStatus().GetPods()
}

// Size describes what the job was given, or else what it asks for.
func (j jobRow) Size() string {
	given := map[string]int32{}
	var models []string
	for _, pod := range j.placed() {
		given[pod.GetPodSet()]++
		if model := pod.GetGpuModel(); model != "" && !slices.Contains(models, model) {
			models = append(models, model)
		}
	}
	pods, total := 0, amounts{}
	for _, set := range j.GetPodSets() {
		n := set.GetCount()
		if len(given) > 0 {
			n = given[set.GetName()]
		} else if asked := set.GetGpuModels(); len(asked) > 0 {
			models = append(models, strings.Join(asked, " or "))
		}
		pods += int(n)
		total.add(n, set.GetResources())
	}
	return strings.TrimSuffix(plural(pods, "pod")+" · "+total.describe(1), " · ") + modelNote(models)
}

// Clusters names those in which the job was placed.
func (j jobRow) Clusters() string {
	var names []string
	for _, pod := range j.placed() {
		if !slices.Contains(names, pod.GetCluster()) {
			names = append(names, pod.GetCluster())
		}
	}
	return strings.Join(names, ", ")
}
