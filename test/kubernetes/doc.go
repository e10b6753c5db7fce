// Package kubernetes tests the Kubernetes backend on real API servers and schedulers, with a model of the kubelet.
//
// Its tests need the build tag kubernetes. `make test-kubernetes` builds the servers and runs them.
package kubernetes
