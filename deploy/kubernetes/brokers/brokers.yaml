# Brokers must find each other before any of them is ready.
apiVersion: v1
kind: Service
metadata: {name: broker}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: broker}
  ports: [{port: 7400}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: broker}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: broker}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: broker}
spec:
  replicas: 3
  ordinals: {start: 1}
  serviceName: broker
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: broker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: broker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: broker}
      containers:
        - name: broker
          image: muster
          command: [muster, broker, --settings=/etc/muster/broker.yaml, --data=/data/broker]
          env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: MUSTER_CONFIG, value: /data/broker/client.yaml}
          readinessProbe: {httpGet: {scheme: HTTPS, port: 7400, path: /readyz}}
          livenessProbe: {httpGet: {scheme: HTTPS, port: 7400, path: /healthz}, failureThreshold: 30}
          resources:
            requests: {cpu: "1", memory: 1Gi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: site, mountPath: /etc/muster, subPathExpr: $(POD), readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        # Each broker mounts only the folder that has its name.
        - name: site
          projected:
            sources:
              - secret:
                  name: broker1
                  items:
                    - {key: broker.yaml, path: broker-1/broker.yaml}
                    - {key: secret, path: broker-1/secret}
                    - {key: tls.crt, path: broker-1/tls.crt}
                    - {key: tls.key, path: broker-1/tls.key}
                    - {key: ca.crt, path: broker-1/ca.crt}
              - secret:
                  name: broker2
                  items:
                    - {key: broker.yaml, path: broker-2/broker.yaml}
                    - {key: secret, path: broker-2/secret}
                    - {key: tls.crt, path: broker-2/tls.crt}
                    - {key: tls.key, path: broker-2/tls.key}
                    - {key: ca.crt, path: broker-2/ca.crt}
              - secret:
                  name: broker3
                  items:
                    - {key: broker.yaml, path: broker-3/broker.yaml}
                    - {key: secret, path: broker-3/secret}
                    - {key: tls.crt, path: broker-3/tls.crt}
                    - {key: tls.key, path: broker-3/tls.key}
                    - {key: ca.crt, path: broker-3/ca.crt}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
