# Muster's agent. It has a namespace of its own, since a job's pod can mount any secret of the one that it runs in.
apiVersion: v1
kind: Namespace
metadata:
  name: muster-system
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: Namespace
metadata:
  name: muster-jobs
  labels: {pod-security.kubernetes.io/enforce: baseline}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: muster}
description: Muster's pods, which never displace others.
value: 0
preemptionPolicy: Never
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: muster-agent, namespace: muster-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: muster-inventory}
rules:
  - {apiGroups: [""], resources: [nodes, pods, namespaces], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceslices, resourceclaims], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: muster-inventory}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster-inventory}
subjects:
  - {kind: ServiceAccount, name: muster-agent, namespace: muster-system}
---
# This one is bound only in the namespaces that run jobs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: muster-jobs}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, create, patch, delete]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  # Workdirs take attach. Exec and interactive jobs take that and exec.
  - {apiGroups: [""], resources: [pods/attach, pods/exec, pods/portforward], verbs: [get, create]}
  - {apiGroups: [""], resources: [events], verbs: [list]}
  - {apiGroups: [""], resources: [services], verbs: [get, list, create, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: muster-jobs, namespace: muster-jobs}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster-jobs}
subjects:
  - {kind: ServiceAccount, name: muster-agent, namespace: muster-system}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: muster-agent, namespace: muster-system}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: muster-agent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: muster-agent}
    spec:
      serviceAccountName: muster-agent
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: agent
          image: muster
          command: [muster, agent, --kubernetes, --join=/etc/muster/join.json, --data=/data/agent, --priority-class=muster]
          # The same image unpacks workdirs in the jobs' pods.
          env:
            - name: MUSTER_HELPER_IMAGE
              value: muster
          resources:
            requests: {cpu: 200m, memory: 300Mi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: join, mountPath: /etc/muster, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - {name: join, secret: {secretName: muster-join}}
  # The journal and the pods' output.
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
