package dashboard

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/muster-sched/muster/broker/internal/auth"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A piece names this many of its nodes.
const listedNodes = 24

type jobPage struct {
	jobRow
	Explanation *musterv1.Explanation
	Pieces      []*piece
	// These only hide what the API would refuse.
	MaySee, MayCancel bool
	Output            output
	// ArrayID is set for a task.
	ArrayID string
}

type piece struct {
	Cluster string
	Pods    int
	Gone    bool
	Models  []string
	Nodes   []string
	More    bool
}

func (d *dashboard) job(r *http.Request) (p jobPage, _ error) {
	selector := &musterv1.JobSelector{Jobs: []string{param(r, "job")}}
	list, err := d.api.ListJobs(r.Context(), &musterv1.ListJobsRequest{Selector: selector})
	if err != nil {
		return p, err
	}
	p.jobRow = d.row(list.GetItems()[0], pageCells)
	p.Explanation, err = d.api.Explain(r.Context(), &musterv1.ExplainRequest{Job: p.GetStatus().GetId()})
	if err != nil {
		return p, err
	}
	caller := auth.From(r.Context())
	p.Pieces = pieces(p.GetStatus().GetPods())
	p.MaySee = caller.MaySee(p.Job)
	p.MayCancel = p.MaySee && caller.Has(federation.Submitter) && !p.GetStatus().GetState().Finished()
	if p.GetStatus().Task != nil {
		p.ArrayID, _, _ = strings.Cut(p.GetStatus().GetId(), ":")
	}
	if p.MaySee && p.GetStatus().GetAttempt() > 0 {
		p.Output = d.tail(r, p.GetStatus())
	}
	return p, nil
}

func pieces(pods []*musterv1.Pod) (pieces []*piece) {
	byCluster := map[string]*piece{}
	for _, pod := range pods {
		p := byCluster[pod.GetCluster()]
		if p == nil {
			p = &piece{Cluster: pod.GetCluster(), Gone: pod.GetGone()}
			byCluster[p.Cluster] = p
			pieces = append(pieces, p)
		}
		if model := pod.GetGpuModel(); model != "" && !slices.Contains(p.Models, model) {
			p.Models = append(p.Models, model)
		}
		p.addPod(pod.GetNode())
	}
	return pieces
}

func (p *piece) addPod(node string) {
	p.Pods++
	if slices.Contains(p.Nodes, node) {
		return
	}
	if len(p.Nodes) == listedNodes {
		p.More = true
		return
	}
	p.Nodes = append(p.Nodes, node)
}

func (d *dashboard) cancel(w http.ResponseWriter, r *http.Request) {
	job := param(r, "job")
	selector := &musterv1.JobSelector{Jobs: []string{job}}
	if _, err := d.api.CancelJobs(r.Context(), &musterv1.CancelJobsRequest{Selector: selector}); err != nil {
		d.fail(w, r, err)
		return
	}
	http.Redirect(w, r, "/jobs/"+url.PathEscape(job), http.StatusSeeOther)
}
