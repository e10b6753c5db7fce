package kube

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/muster-sched/muster/internal/podspec"
	"github.com/muster-sched/muster/member/internal/pod"
	"github.com/muster-sched/muster/proto/logv1"
)

// A network is how a piece's pods are reached by their peers.
type network uint8

const (
	noPeers        network = iota // The gang has one pod.
	serviceNetwork                // The pods are reached by name, through a headless service.
	hostNetwork                   // The pods are reached at their nodes' addresses.
)

const (
	masterPort = 29500
	// On the host's network, a port is drawn from below Kubernetes' node ports. The scheduler refuses one that is taken.
	firstHostPort = 20000
	hostPorts     = 10000
)

// chooseNetwork is given the number of pods in a piece, and in its whole gang.
func chooseNetwork(s Settings, podsHere, worldSize int) network {
	spansClusters := worldSize > podsHere
	switch {
	case spansClusters && s.HostNetwork:
		return hostNetwork
	case worldSize > 1:
		return serviceNetwork
	default:
		return noPeers
	}
}

// choosePort returns a port for one pod's peers to dial.
func (n network) choosePort() int32 {
	if n == hostNetwork {
		return firstHostPort + rand.Int32N(hostPorts)
	}
	return masterPort
}

// serviceKey returns the key of the piece's service, which is that of its first pod.
func (w *worker) serviceKey() podKey { return w.pods[0].key }

// endpoints returns where to reach the first pod of each pod set, for those first pods that are in this piece.
func (w *worker) endpoints() []*logv1.Endpoint {
	var endpoints []*logv1.Endpoint
	for _, p := range w.pods {
		if p.Index == 0 {
			endpoints = append(endpoints, &logv1.Endpoint{PodSet: int32(w.setIndex(p)), Host: w.hostOf(p), Port: p.port})
		}
	}
	return endpoints
}

// hosts returns the address of each of the piece's pods, if its gang is told those.
func (w *worker) hosts() (hosts []string) {
	if !pod.ReportsHosts(w.piece) {
		return nil
	}
	for _, p := range w.pods {
		hosts = append(hosts, w.hostOf(p))
	}
	return hosts
}

// setIndex returns the position of a pod's set among the piece's pod sets.
func (w *worker) setIndex(p *trackedPod) int { return slices.Index(w.piece.GetPodSets(), p.Set) }

// dnsName returns the two parts of a pod's name within its namespace, or nothing if it needs no name.
func (w *worker) dnsName(p *trackedPod) (hostname, subdomain string) {
	switch {
	case p.subdomain != "" && w.piece.GetTasks() > 0 && w.network != noPeers:
		return podspec.Hostname(podspec.Hostname(w.piece.GetJobName(), int64(w.piece.GetTask())), int64(p.Rank)), p.subdomain
	case p.subdomain != "":
		return podspec.Hostname(w.piece.GetJobName(), int64(w.piece.GetTask()+p.Rank)), p.subdomain // One of the two is 0.
	case w.network == serviceNetwork:
		return p.key.name, w.serviceKey().name
	}
	return "", ""
}

func (w *worker) hostOf(p *trackedPod) string {
	if w.network == serviceNetwork {
		hostname, subdomain := w.dnsName(p)
		return fmt.Sprintf("%s.%s.%s.svc.%s", hostname, subdomain, w.namespace, w.backend.cfg.Settings.Domain)
	}
	if w.network == hostNetwork {
		if node := w.backend.cachedNode(p.Node); node != nil {
			return cmp.Or(node.address, node.Name)
		}
	}
	return "localhost"
}
