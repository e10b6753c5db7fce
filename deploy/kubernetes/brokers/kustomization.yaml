# First run `muster setup` in this folder, as docs/kubernetes.md shows, and name your image below.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: muster
resources: [namespace.yaml, brokers.yaml, nats.yaml, etcd.yaml]
secretGenerator:
  - {name: broker1, files: [site/broker1/broker.yaml, site/broker1/secret, site/broker1/tls.crt, site/broker1/tls.key, site/broker1/ca.crt]}
  - {name: broker2, files: [site/broker2/broker.yaml, site/broker2/secret, site/broker2/tls.crt, site/broker2/tls.key, site/broker2/ca.crt]}
  - {name: broker3, files: [site/broker3/broker.yaml, site/broker3/secret, site/broker3/tls.crt, site/broker3/tls.key, site/broker3/ca.crt]}
  - {name: nats, files: [site/nats1/nats.conf, site/nats1/tls.crt, site/nats1/tls.key, site/nats1/ca.crt]}
  - {name: etcd, files: [site/etcd1/etcd.yaml, site/etcd1/users.crt, site/etcd1/tls.crt, site/etcd1/tls.key, site/etcd1/ca.crt]}
images:
  - {name: muster, newName: muster}
