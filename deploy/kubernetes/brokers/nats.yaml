# Agents in other clusters connect to NATS. It stores nothing.
apiVersion: v1
kind: Service
metadata: {name: nats}
spec:
  type: LoadBalancer
  selector: {app.kubernetes.io/name: nats}
  ports: [{port: 4222}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: nats}
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: nats}
  template:
    metadata:
      labels: {app.kubernetes.io/name: nats}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: nats
          image: muster
          command: [nats-server, -c, /etc/muster/nats.conf]
          readinessProbe: {tcpSocket: {port: 4222}}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: site, mountPath: /etc/muster, readOnly: true}
      volumes:
        - {name: site, secret: {secretName: nats}}
