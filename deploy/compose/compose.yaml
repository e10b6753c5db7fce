# Three brokers, NATS, etcd and three clusters. compose.sh builds the image and sets the variables.
# Each container keeps its data in /data, so one that is made again has an empty disk.
version: "3.7"

x-service: &service
  image: ${COMPOSE_PROJECT_NAME}
  restart: on-failure # an empty broker or agent gives up if NATS or etcd is not there yet
  environment:
    MUSTER_NATS: nats://${NATS_TOKEN}@nats:4222
    MUSTER_ETCD: http://etcd:2379
  networks: [backbone]

x-broker: &broker
  <<: *service
  entrypoint: [muster, broker, --data, /data, --brokers, "3", --secret-file, /shared/secret, --listen, ":7400", --insecure, --advertise]
  volumes: ["secret:/shared"]

x-agent: &agent
  <<: *service
  entrypoint: [muster, agent, --data, /data, --fleet, /bin/fleet.yaml]
  volumes: ["records:/records"]

services:
  nats:
    <<: *service
    command: [nats-server, --auth, "${NATS_TOKEN}"]
  etcd:
    <<: *service
    command: [etcd, --data-dir, /data, --listen-client-urls, "http://0.0.0.0:2379", --advertise-client-urls, "http://etcd:2379"]
  broker1:
    <<: *broker
    command: [broker1.internal]
    networks: {backbone: {aliases: [broker1.internal]}, front: {}}
    ports: ["127.0.0.1:${PORT1}:7400"]
  broker2:
    <<: *broker
    command: [broker2.internal]
    networks: {backbone: {aliases: [broker2.internal]}, front: {}}
    ports: ["127.0.0.1:${PORT2}:7400"]
  broker3:
    <<: *broker
    command: [broker3.internal]
    networks: {backbone: {aliases: [broker3.internal]}, front: {}}
    ports: ["127.0.0.1:${PORT3}:7400"]
  east:
    <<: *agent
    command: [--cluster, east, --advertise, east]
  west:
    <<: *agent
    command: [--cluster, west, --advertise, west]
  north:
    <<: *agent
    command: [--cluster, north, --advertise, north]

networks:
  backbone:
    internal: true
  # Clients come this way, so a broker that is cut off from the backbone still hears them.
  front:
    driver_opts: {com.docker.network.bridge.enable_icc: "false"}

volumes:
  secret:
  records:
