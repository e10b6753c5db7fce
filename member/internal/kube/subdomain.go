package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster-sched/muster/proto/busv1"
)

// The pods of a set with a subdomain resolve as JOB-RANK.SUBDOMAIN. That takes a headless service of just that name, which
// all jobs with the subdomain share. The first to need it makes it, and the last removes it.

// subdomainLabel is on such pods, and on their service.
const subdomainLabel = "muster/subdomain"

var errHostnamesTaken = errors.New("another job of the same name has pods in it, whose hostnames would be the same")

// subdomainLabels returns the labels of a pod that has a subdomain. A service that was written for a Kubernetes Job selects
// by the job's name.
func (w *worker) subdomainLabels(subdomain string) map[string]string {
	return map[string]string{subdomainLabel: subdomain, "job-name": w.piece.GetJobName(), batchv1.JobNameLabel: w.piece.GetJobName()}
}

// subdomains returns the first pod of each subdomain that the piece has.
func (w *worker) subdomains() (firsts []*trackedPod) {
	for _, p := range w.pods {
		isKnown := func(first *trackedPod) bool { return first.subdomain == p.subdomain }
		if p.subdomain != "" && !slices.ContainsFunc(firsts, isKnown) {
			firsts = append(firsts, p)
		}
	}
	return firsts
}

// joinSubdomain makes the service of a pod's subdomain. If there is one, whoever made it, that must give the pod its name.
func (w *worker) joinSubdomain(ctx context.Context, p *trackedPod) error {
	b := w.backend
	b.servicesMu.Lock()
	defer b.servicesMu.Unlock()
	isNamesake := func(other *worker) bool {
		return other.hasHostnames && wholeJob(other.piece) != wholeJob(w.piece) && other.piece.GetJobName() == w.piece.GetJobName()
	}
	if slices.ContainsFunc(b.workersIn(w.namespace, p.subdomain), isNamesake) {
		return fmt.Errorf("subdomain %s: %w", p.subdomain, errHostnamesTaken)
	}
	w.hasHostnames = true

	selector := map[string]string{agentLabel: b.cfg.Agent, subdomainLabel: p.subdomain}
	stored := new(corev1.Service)
	err := b.api.create(ctx, servicesResource, headlessService(w.namespace, p.subdomain, selector), stored)
	switch {
	case err == nil:
		return nil
	case !errors.Is(err, errNameTaken):
		return fmt.Errorf("service %s, for the subdomain: %w", p.subdomain, err)
	case givesNames(stored, w.podManifest(p)):
		return nil
	}
	return fmt.Errorf("service %s, for the subdomain: %w; make that one headless and have it select job-name, or choose another subdomain",
		p.subdomain, err)
}

// wholeJob returns the id of a piece's job, and for a task that of its array.
func wholeJob(piece *busv1.Piece) string {
	id, _, _ := strings.Cut(piece.GetJobId(), ":")
	return id
}

func givesNames(service *corev1.Service, pod *corev1.Pod) bool {
	selects := len(service.Spec.Selector) > 0 && labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(pod.Labels))
	return selects && service.Spec.ClusterIP == corev1.ClusterIPNone
}

// leaveSubdomain removes the service of a subdomain, if it is this agent's and no piece needs it any more.
func (w *worker) leaveSubdomain(ctx context.Context, subdomain string) error {
	b := w.backend
	b.servicesMu.Lock()
	defer b.servicesMu.Unlock()
	if len(b.workersIn(w.namespace, subdomain)) > 0 {
		return nil
	}
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: w.namespace, Name: subdomain}}
	err := b.api.call(ctx, forObject(b.api.client.Get(), servicesResource, service), service)
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err == nil && service.Labels[agentLabel] == b.cfg.Agent {
		_, err = b.api.delete(ctx, servicesResource, service, nil)
	}
	return err
}

// workersIn returns the workers whose pieces have a subdomain, and are not gone.
func (b *Backend) workersIn(namespace, subdomain string) (all []*worker) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, w := range b.workers {
		hasIt := func(set *busv1.PodSet) bool { return len(set.GetPods()) > 0 && subdomainOf(set) == subdomain }
		if !w.gone && w.namespace == namespace && slices.ContainsFunc(w.piece.GetPodSets(), hasIt) {
			all = append(all, w)
		}
	}
	return all
}

func subdomainOf(set *busv1.PodSet) string {
	return set.GetKubernetes().GetFields()["subdomain"].GetStringValue()
}
