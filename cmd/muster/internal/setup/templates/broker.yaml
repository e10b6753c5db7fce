# muster broker --settings {{.Path "broker.yaml"}} --data DIR
listen: {{printf "%q" (.Self.Listen 0)}}
advertise: {{printf "%q" (.Self.Address 0)}}
brokers: {{len .Brokers}}
secret-file: {{printf "%q" (.Path "secret")}}
tls-cert: {{printf "%q" (.Path "tls.crt")}}
tls-key: {{printf "%q" (.Path "tls.key")}}
tls-ca: {{printf "%q" (.Path "ca.crt")}}
nats: "{{range $i, $s := .NATS}}{{if $i}},{{end}}tls://{{$.User}}:{{$.Password}}@{{$s.Address 0}}{{end}}"
etcd: "{{range $i, $s := .Etcd}}{{if $i}},{{end}}https://{{$s.Address 0}}{{end}}"
etcd-users: true
{{- with .HalfLife}}
half-life: {{.}}
{{- end}}
