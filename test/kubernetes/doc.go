// Package kubernetes tests the Kubernetes backend on real clusters: API servers, schedulers and controller managers on this
// host, and nodes in containers, each with a kubelet and containerd. No test writes a pod's status.
//
// Its tests need the build tag kubernetes. `make test-kubernetes` builds the servers and runs them.
package kubernetes
