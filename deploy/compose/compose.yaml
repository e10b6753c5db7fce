# Three brokers, NATS, etcd and three clusters. compose.sh builds the image, makes the credentials and sets the variables.
# Each container keeps its data to itself, so one that is made again has an empty disk.
version: "3.7"

x-service: &service
  image: ${COMPOSE_PROJECT_NAME}
  restart: on-failure # an empty broker or agent gives up if NATS or etcd is not there yet
  networks: [backbone]

x-broker: &broker
  <<: *service
  command: [muster, broker, --data, /data, --settings, /etc/muster/broker.yaml]

x-agent: &agent
  <<: *service
  entrypoint: [muster, agent, --data, /data, --join, /etc/muster/join.json, --fleet, /bin/fleet.yaml, --advertise]

services:
  nats:
    <<: *service
    command: [nats-server, -c, /etc/muster/nats.conf]
    volumes: ["${SITE}/nats1:/etc/muster:ro"]
  etcd:
    <<: *service
    command: [etcd, --config-file, /etc/muster/etcd.yaml]
    volumes: ["${SITE}/etcd1:/etc/muster:ro"]
  broker1:
    <<: *broker
    volumes: ["${SITE}/broker1:/etc/muster:ro"]
    networks: {backbone: {aliases: [broker1.internal]}, front: {}}
    ports: ["127.0.0.1:${PORT1}:7400"]
  broker2:
    <<: *broker
    volumes: ["${SITE}/broker2:/etc/muster:ro"]
    networks: {backbone: {aliases: [broker2.internal]}, front: {}}
    ports: ["127.0.0.1:${PORT2}:7400"]
  broker3:
    <<: *broker
    volumes: ["${SITE}/broker3:/etc/muster:ro"]
    networks: {backbone: {aliases: [broker3.internal]}, front: {}}
    ports: ["127.0.0.1:${PORT3}:7400"]
  east:
    <<: *agent
    command: [east]
    volumes: ["${SITE}/east:/etc/muster:ro", "records:/records"]
  west:
    <<: *agent
    command: [west]
    volumes: ["${SITE}/west:/etc/muster:ro", "records:/records"]
  north:
    <<: *agent
    command: [north]
    volumes: ["${SITE}/north:/etc/muster:ro", "records:/records"]

networks:
  backbone:
    internal: true
  # Clients come this way, so a broker that is cut off from the backbone still hears them.
  front:
    driver_opts: {com.docker.network.bridge.enable_icc: "false"}

volumes:
  records:
