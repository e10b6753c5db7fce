#!/bin/sh
# Usage: compose.sh up | down | ARGUMENTS OF docker compose, such as `logs east`
# COMPOSE_PROJECT_NAME and MUSTER_PORTS, three numbers, let several federations run side by side.
set -eu
cd "$(dirname "$0")/../.."
export COMPOSE_PROJECT_NAME="${COMPOSE_PROJECT_NAME:-muster}"
state=bin/compose/$COMPOSE_PROJECT_NAME

compose() {
  set -- --file deploy/compose/compose.yaml --env-file "$state/env" "$@"
  if docker compose version >/dev/null 2>&1; then docker compose "$@"; else docker-compose "$@"; fi
}

# configure keeps the ports of a federation that is up.
configure() {
  mkdir -p "$state/image/records"
  # shellcheck disable=SC2086 # There are three words.
  [ -f "$state/env" ] || printf 'SITE=%s\nPORT1=%s\nPORT2=%s\nPORT3=%s\n' "$PWD/$state/site" ${MUSTER_PORTS:-7401 7402 7403} >"$state/env"
}

build() {
  CGO_ENABLED=0 go build -o "$state/" ./cmd/muster
  CGO_ENABLED=0 GOOS=linux go build -ldflags -s -o "$state/image/" \
    ./cmd/muster ./deploy/examples/primes ./test/internal/witness github.com/nats-io/nats-server/v2 go.etcd.io/etcd/server/v3
  mv "$state/image/server" "$state/image/etcd"
  cp deploy/compose/fleet.yaml "$state/image/"
  docker build --quiet --tag "$COMPOSE_PROJECT_NAME" --file deploy/compose/Dockerfile "$state/image" >/dev/null
}

# await waits until so many brokers and agents are ready.
await() {
  for _ in $(seq 120); do
    [ "$(compose logs --no-color | grep -c '| ready ')" -lt "$1" ] || return 0
    sleep 0.5
  done
  compose logs --tail 20 >&2
  echo "the brokers and agents have not all become ready" >&2
  return 1
}

docker info >/dev/null 2>&1 || { echo "no Docker engine answers; start one, and check with \`docker info\`" >&2; exit 1; }
configure
case "$*" in
up)
  build
  umask 077
  "$state/muster" setup --broker broker1.internal,broker2.internal,broker3.internal --nats nats --etcd etcd \
    --out "$state/site" --at /etc/muster >/dev/null
  compose up --detach nats etcd broker1 broker2 broker3
  await 3
  ports=$(sed -n 's/^PORT.=/127.0.0.1:/p' "$state/env" | paste -s -d , -)
  docker cp "$(compose ps -q broker1):/data/client.yaml" - | tar -xOf - | sed "s/^address:.*/address: $ports/" >"$state/client.yaml"
  for cluster in east west north; do
    mkdir -p "$state/site/$cluster"
    MUSTER_CONFIG=$state/client.yaml MUSTER_TOKEN='' "$state/muster" join $cluster --out - >"$state/site/$cluster/join.json"
  done
  compose up --detach
  await 6
  echo "ready: export MUSTER_CONFIG=$PWD/$state/client.yaml"
  ;;
down)
  compose down --timeout 0 --volumes --rmi all
  rm -r "$state"
  ;;
*) compose "$@" ;;
esac
