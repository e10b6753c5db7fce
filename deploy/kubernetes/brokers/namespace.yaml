apiVersion: v1
kind: Namespace
metadata:
  name: muster
  labels: {pod-security.kubernetes.io/enforce: restricted}
