# First run `muster join CLUSTER --out join.json` in this folder, and name your image below.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [agent.yaml]
secretGenerator:
  - {name: muster-join, namespace: muster-system, files: [join.json]}
images:
  - {name: muster, newName: muster}
replacements:
  - source: {kind: StatefulSet, fieldPath: spec.template.spec.containers.0.image}
    targets: [{select: {kind: StatefulSet}, fieldPaths: [spec.template.spec.containers.0.env.0.value]}]
