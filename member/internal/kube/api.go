package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const (
	// Calls are bounded by how many are under way, not by a rate, so they go as fast as the API server allows.
	maxCalls    = 32
	callTimeout = 30 * time.Second
	// What has failed is tried again after a pause that doubles up to the longest.
	shortestPause, longestPause = 100 * time.Millisecond, 5 * time.Second
)

// An api is a client that knows only the types in use here. A clientset would bring every API group into the binary.
type api struct {
	rest.Interface
	calls chan struct{}

	// troubled is closed at the first problem, and forbidden asks for an audit.
	troubled, forbidden chan struct{}
	trouble             sync.Once
	mu                  sync.Mutex
	unreachable, denied string
}

// connect checks the settings and fills in their defaults. It makes no call.
func connect(s *Settings) (*api, error) {
	s.Namespace, s.Domain, s.PullTimeout = cmp.Or(s.Namespace, "muster-jobs"), cmp.Or(s.Domain, "cluster.local"), cmp.Or(s.PullTimeout, time.Minute)
	for _, namespace := range s.namespaces() {
		if validation.IsDNS1123Label(namespace) != nil {
			return nil, fmt.Errorf("%q is not a namespace; use lower-case letters, digits and \"-\"", namespace)
		}
	}
	switch {
	case validation.IsDNS1123Subdomain(s.Domain) != nil:
		return nil, fmt.Errorf("%q is not a cluster domain; write one like cluster.local", s.Domain)
	case s.PriorityClass != "" && validation.IsDNS1123Subdomain(s.PriorityClass) != nil:
		return nil, fmt.Errorf("%q is not a priority class; use lower-case letters, digits and \"-\"", s.PriorityClass)
	case s.PullTimeout < 0:
		return nil, fmt.Errorf("the pull timeout, %v, is negative; write one like 1m", s.PullTimeout)
	}
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = s.Kubeconfig
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no Kubernetes cluster is configured; run in a pod, or give --kubeconfig or $KUBECONFIG")
	} else if err != nil {
		return nil, err
	}
	scheme := runtime.NewScheme()
	if err := cmp.Or(corev1.AddToScheme(scheme), authorizationv1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	a := &api{calls: make(chan struct{}, maxCalls), troubled: make(chan struct{}), forbidden: make(chan struct{}, 1)}
	config.APIPath, config.GroupVersion, config.NegotiatedSerializer = "/api", &corev1.SchemeGroupVersion, serializer.NewCodecFactory(scheme).WithoutConversion()
	config.ContentType, config.UserAgent, config.QPS, config.WarningHandler = runtime.ContentTypeProtobuf, "muster", -1, rest.NoWarnings{}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return witness{a, next} })
	a.Interface, err = rest.RESTClientFor(config)
	return a, err
}

func (s Settings) namespaces() []string {
	return slices.Compact(slices.Sorted(slices.Values(append(slices.Collect(maps.Values(s.Namespaces)), s.Namespace))))
}

// call makes a request once. The answer goes into an object, unless that is nil.
func (a *api) call(ctx context.Context, request *rest.Request, into runtime.Object) error {
	a.calls <- struct{}{}
	defer func() { <-a.calls }()
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if into == nil {
		return request.Do(ctx).Error()
	}
	return request.Do(ctx).Into(into)
}

// persist tries until that works, or its error is final, or ctx ends.
func persist(ctx context.Context, final func(error) bool, try func() error) error {
	for pause := shortestPause; ; pause = min(2*pause, longestPause) {
		if err := try(); err == nil || final(err) || !sleep(ctx, pause) {
			return err
		}
	}
}

// isRefusal tells the API server's considered no from an outage. A webhook that is down counts as a no.
func isRefusal(err error) bool {
	_, answered := errors.AsType[*apierrors.StatusError](err)
	return errors.Is(err, errTaken) || answered && !apierrors.IsConflict(err) && !apierrors.IsTooManyRequests(err) && !apierrors.IsUnauthorized(err) &&
		!apierrors.IsServiceUnavailable(err) && !apierrors.IsTimeout(err) && !apierrors.IsServerTimeout(err)
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
