{kind: Cluster, name: host, backend: process, labels: {site: here}, nodes: [{count: 2, resources: {example.com/slot: 4}}]}
