# etcd --config-file etcd.yaml
# Its data goes to etcd1.etcd in its working directory. The brokers make its users, and turn on its checks of them.
name: etcd1
listen-client-urls: https://127.0.0.1:22379
advertise-client-urls: https://127.0.0.1:22379
listen-peer-urls: https://127.0.0.1:22380
initial-advertise-peer-urls: https://127.0.0.1:22380
initial-cluster: etcd1=https://127.0.0.1:22380
enable-grpc-gateway: false
auto-compaction-retention: 1h
client-transport-security:
  cert-file: "tls.crt"
  key-file: "tls.key"
  trusted-ca-file: "users.crt"
  client-cert-auth: true
peer-transport-security:
  cert-file: "tls.crt"
  key-file: "tls.key"
  trusted-ca-file: "ca.crt"
  client-cert-auth: true
