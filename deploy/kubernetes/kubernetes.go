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
	named := strconv.Quote(image) + "\n"
	return strings.NewReplacer("image: muster\n", "image: "+named, "value: muster\n", "value: "+named).Replace(agent) + `---
apiVersion: v1
kind: Secret
metadata: {name: muster-join, namespace: muster-system}
data:
  join.json: ` + base64.StdEncoding.EncodeToString(join) + "\n"
}
