# etcd --config-file {{.Path "etcd.yaml"}}
# Its data goes to {{.Self.Name}}.etcd in its working directory. The brokers make its users, and turn on its checks of them.
name: {{.Self.Name}}
listen-client-urls: https://{{.Self.Listen 0}}
advertise-client-urls: https://{{.Self.Address 0}}
listen-peer-urls: https://{{.Self.Listen 1}}
initial-advertise-peer-urls: https://{{.Self.Address 1}}
initial-cluster: {{range $i, $s := .Etcd}}{{if $i}},{{end}}{{$s.Name}}=https://{{$s.Address 1}}{{end}}
enable-grpc-gateway: false
auto-compaction-retention: 1h
client-transport-security:
  cert-file: {{printf "%q" (.Path "tls.crt")}}
  key-file: {{printf "%q" (.Path "tls.key")}}
  trusted-ca-file: {{printf "%q" (.Path "users.crt")}}
  client-cert-auth: true
peer-transport-security:
  cert-file: {{printf "%q" (.Path "tls.crt")}}
  key-file: {{printf "%q" (.Path "tls.key")}}
  trusted-ca-file: {{printf "%q" (.Path "ca.crt")}}
  client-cert-auth: true
