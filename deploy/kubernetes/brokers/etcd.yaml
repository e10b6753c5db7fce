# Agents in other clusters connect to etcd. Nothing in it has to last.
apiVersion: v1
kind: Service
metadata: {name: etcd}
spec:
  type: LoadBalancer
  selector: {app.kubernetes.io/name: etcd}
  ports: [{port: 2379}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: etcd}
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: etcd}
  template:
    metadata:
      labels: {app.kubernetes.io/name: etcd}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: etcd
          image: muster
          command: [etcd, --config-file, /etc/muster/etcd.yaml]
          workingDir: /data
          readinessProbe: {tcpSocket: {port: 2379}}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: site, mountPath: /etc/muster, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - {name: site, secret: {secretName: etcd}}
        - {name: data, emptyDir: {}}
