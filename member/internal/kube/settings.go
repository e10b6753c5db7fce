package kube

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Settings has the fields of member.Kubernetes, which explains them.
type Settings struct {
	Kubeconfig    string
	Namespace     string
	Namespaces    map[string]string
	Domain        string
	HostNetwork   bool
	PriorityClass string
	PullTimeout   time.Duration
	HelperImage   string
}

func (s Settings) withDefaults() Settings {
	s.Namespace = cmp.Or(s.Namespace, "muster-jobs")
	s.Domain = cmp.Or(s.Domain, "cluster.local")
	s.PullTimeout = cmp.Or(s.PullTimeout, time.Minute)
	return s
}

func (s Settings) check() error {
	for _, namespace := range s.allNamespaces() {
		if validation.IsDNS1123Label(namespace) != nil {
			return fmt.Errorf("%q is not a namespace; use lower-case letters, digits and \"-\"", namespace)
		}
	}
	switch {
	case validation.IsDNS1123Subdomain(s.Domain) != nil:
		return fmt.Errorf("%q is not a cluster domain; write one like cluster.local", s.Domain)
	case s.PriorityClass != "" && validation.IsDNS1123Subdomain(s.PriorityClass) != nil:
		return fmt.Errorf("%q is not a priority class; use lower-case letters, digits and \"-\"", s.PriorityClass)
	case s.PullTimeout < 0:
		return fmt.Errorf("the pull timeout, %v, is negative; write one like 1m", s.PullTimeout)
	}
	return nil
}

// namespaceOf returns the namespace of a queue, or of its nearest ancestor that has one, or else the default namespace.
func (s Settings) namespaceOf(queue string) string {
	for ; queue != ""; queue = parentQueue(queue) {
		if namespace, ok := s.Namespaces[queue]; ok {
			return namespace
		}
	}
	return s.Namespace
}

// parentQueue returns "a" for "a.b", and nothing for "a".
func parentQueue(queue string) string {
	lastDot := strings.LastIndex(queue, ".")
	if lastDot < 0 {
		return ""
	}
	return queue[:lastDot]
}

// allNamespaces returns each namespace that pods may go to, once and in order.
func (s Settings) allNamespaces() []string {
	all := slices.Collect(maps.Values(s.Namespaces))
	all = append(all, s.Namespace)
	slices.Sort(all)
	return slices.Compact(all)
}
