// Package kubernetes holds the manifests for running Muster in Kubernetes. docs/kubernetes.md says how to use them.
package kubernetes

import (
	_ "embed" // for the agent's manifests
	"encoding/base64"
	"strconv"
	"strings"
)

//go:embed agent/agent.yaml
var agent string

// Agent returns the manifests of an agent that runs an image, with the secret that holds its file from `muster join`.
func Agent(image string, join []byte) string {
	return strings.Replace(agent, "image: muster\n", "image: "+strconv.Quote(image)+"\n", 1) + `---
apiVersion: v1
kind: Secret
metadata: {name: muster-join, namespace: muster-system}
data:
  join.json: ` + base64.StdEncoding.EncodeToString(join) + "\n"
}
