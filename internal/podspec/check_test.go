package podspec_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/structpb"
	"sigs.k8s.io/yaml"

	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/internal/podspec"
	"github.com/muster-sched/muster/proto/musterv1"
)

func TestWhatEveryClusterWouldRefuse(t *testing.T) {
	const main, volume = "kubernetes.containers[0].", "kubernetes.volumes[0]."
	for _, c := range []struct{ container, volume, field string }{
		{"env: [{name: A, valueFrom: {secretKeyRef: {name: a.b, key: API_KEY}}}], volumeMounts: [{name: v, mountPath: /v, subPath: a..b/c}]", "configMap: {name: a}", ""},
		{"envFrom: [{secretRef: {name: My_Keys}}]", "", main + "envFrom[0].secretRef.name"},
		{"envFrom: [{configMapRef: {}}]", "", main + "envFrom[0].configMapRef.name"},
		{"env: [{name: A, valueFrom: {secretKeyRef: {name: a, key: a b}}}]", "", main + "env[0].valueFrom.secretKeyRef.key"},
		{"env: [{name: A, valueFrom: {configMapKeyRef: {name: A, key: a}}}]", "", main + "env[0].valueFrom.configMapKeyRef.name"},
		{"imagePullPolicy: always", "", main + "imagePullPolicy"},
		{"ports: [{containerPort: 80, protocol: tcp}]", "", main + "ports[0].protocol"},
		{"ports: [{containerPort: 70000}]", "", main + "ports[0].containerPort"},
		{"volumeMounts: [{name: v, mountPath: /v, subPath: /a}]", "", main + "volumeMounts[0].subPath"},
		{"volumeMounts: [{name: v, mountPath: /v}, {name: v, mountPath: /v}]", "", main + "volumeMounts[1].mountPath"},
		{"", "projected: {sources: [{secret: {name: A}}]}", volume + "projected.sources[0].secret.name"},
		{"", "configMap: {name: a, items: [{key: a, path: ../a}]}", volume + "configMap.items[0].path"},
		{"", "persistentVolumeClaim: {}", volume + "persistentVolumeClaim.claimName"},
	} {
		set := &musterv1.PodSet{Image: "i", Kubernetes: new(structpb.Struct)}
		require.NoError(t, yaml.Unmarshal([]byte("{containers: [{"+c.container+"}], volumes: [{name: v, "+c.volume+"}]}"), set.Kubernetes))
		require.Equal(t, c.field, podspec.Check(set, level.Supported).GetField(), c)
	}
}
