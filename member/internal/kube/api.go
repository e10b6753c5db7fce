package kube

import (
	"context"
	"errors"
	"net/http"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const (
	// Calls are bounded by how many are under way, not by a rate, so they go as fast as the API server allows.
	maxCalls    = 32
	noRateLimit = -1
	callTimeout = 30 * time.Second
)

// An api is a client that knows only the types in use here. A clientset would bring every API group into the binary.
type api struct {
	client  rest.Interface
	devices rest.Interface // for the group of dynamic resource allocation
	calls   chan struct{}  // holds an element for each call that is under way
	health  *health
	// config is for the calls that become WebSockets.
	config *rest.Config
}

// connect checks the settings, whose defaults must be filled in, and returns a client for them. It makes no call.
func connect(s Settings) (*api, error) {
	if err := s.check(); err != nil {
		return nil, err
	}
	config, err := loadKubeconfig(s.Kubeconfig)
	if err != nil {
		return nil, err
	}
	scheme := runtime.NewScheme()
	groups := runtime.NewSchemeBuilder(corev1.AddToScheme, authorizationv1.AddToScheme, resourcev1.AddToScheme)
	if err := groups.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config.APIPath = "/api"
	config.GroupVersion = &corev1.SchemeGroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.ContentType = runtime.ContentTypeProtobuf
	config.UserAgent = "muster"
	config.QPS = noRateLimit
	config.WarningHandler = rest.NoWarnings{}

	plain := rest.CopyConfig(config)
	health := newHealth()
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return healthTransport{health: health, next: next}
	})
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, err
	}
	config.APIPath, config.GroupVersion = "/apis", &resourcev1.SchemeGroupVersion
	devices, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, err
	}
	return &api{client: client, devices: devices, calls: make(chan struct{}, maxCalls), health: health, config: plain}, nil
}

// loadKubeconfig reads the file at a path. Without a path it looks where kubectl would, and then for a service account.
func loadKubeconfig(path string) (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = path
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no Kubernetes cluster is configured; run in a pod, or give --kubeconfig or $KUBECONFIG")
	}
	return config, err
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
