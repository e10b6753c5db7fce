# muster broker --settings broker.yaml --data DIR
listen: "127.0.0.1:27400"
advertise: "127.0.0.1:27400"
brokers: 1
secret-file: "secret"
tls-cert: "tls.crt"
tls-key: "tls.key"
tls-ca: "ca.crt"
nats: "tls://muster-broker:p07c6df092e4b9507fdd98305a833b54827e1881e@127.0.0.1:24222"
etcd: "https://127.0.0.1:22379"
etcd-users: true
