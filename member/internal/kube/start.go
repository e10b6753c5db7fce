package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/muster-sched/muster/proto/logv1"
)

// each makes a call for every pod, through any outage, until one is refused or the run is halted.
func (r *run) each(ctx context.Context, call func(*member) error) *logv1.Outcome {
	g, refused := errgroup.WithContext(ctx)
	g.SetLimit(maxCalls)
	for _, m := range r.members {
		g.Go(func() error { return r.try(refused, func() error { return call(m) }) })
	}
	return r.refusal(g.Wait())
}

func (r *run) try(ctx context.Context, call func() error) error {
	return persist(ctx, isRefusal, func() error {
		r.mu.Lock()
		halted := r.halt() != nil
		r.mu.Unlock()
		if halted || ctx.Err() != nil {
			return nil
		}
		return call()
	})
}

func (r *run) refusal(err error) *logv1.Outcome {
	r.mu.Lock()
	defer r.mu.Unlock()
	if outcome := r.trouble(); outcome != nil || err == nil {
		return outcome
	}
	return &logv1.Outcome{Reason: logv1.Outcome_Refused, Message: fmt.Sprintf("cluster %s refuses it: %.*s", r.piece.GetCluster(), longestMessage, err)}
}

func (r *run) create(ctx context.Context) *logv1.Outcome {
	outcome := r.each(ctx, func(m *member) error {
		stored := new(corev1.Pod)
		if err := r.api.create(ctx, pods, r.template(m), stored); err != nil {
			return fmt.Errorf("pod %s: %w", m.key.name, err)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		if m.view == nil { // the informer's may be later
			m.see(r.viewPod(stored), false)
		}
		return nil
	})
	if outcome != nil || r.link != byName {
		return outcome
	}
	return r.refusal(r.try(ctx, func() error {
		if err := r.api.create(ctx, services, r.service(), new(corev1.Service)); err != nil {
			return fmt.Errorf("service %s: %w", r.members[0].key.name, err)
		}
		return nil
	}))
}

func (r *run) endpoints() (endpoints []*logv1.Endpoint) {
	for _, m := range r.members {
		if m.Index != 0 {
			continue
		}
		endpoint := &logv1.Endpoint{PodSet: int32(slices.Index(r.piece.GetPodSets(), m.Set)), Host: "localhost", Port: m.port}
		if n := r.node(m.Node); r.link == byHost && n != nil {
			endpoint.Host = cmp.Or(n.address, n.Name)
		} else if r.link == byName {
			endpoint.Host = fmt.Sprintf("%s.%s.%s.svc.%s", m.key.name, r.members[0].key.name, r.namespace, r.Domain)
		}
		endpoints = append(endpoints, endpoint)
	}
	return endpoints
}

func (r *run) ungate(ctx context.Context) *logv1.Outcome {
	if err := r.dir().Create(r.piece); err != nil {
		r.Log.Warn("cannot keep a job's output", "job", r.piece.GetJobName(), "error", err)
	}
	return r.each(ctx, func(m *member) error {
		p := m.Pod
		p.Set = r.started.GetPodSets()[slices.Index(r.piece.GetPodSets(), m.Set)]
		err := r.api.patchPod(ctx, r.viewOf(m), patch{"annotations": addresses(p, r.started)}, patch{"schedulingGates": []patch{{"$patch": "delete", "name": gate}}})
		if apierrors.IsNotFound(err) { // the informer will say so
			return nil
		}
		return err
	})
}
