#!/bin/sh
# Runs a federation with the programs on PATH, kills it, and copies what it stored to the folder given. It starts from
# what TestRecord left in the working directory. site_test.go says how the result is used.
set -eu

out=$1
work=$PWD
servers=
broker=
agent=
trap 'kill $servers $broker $agent' EXIT
export MUSTER_CONFIG=$work/broker/client.yaml

await() {
	for _ in $(seq 600); do
		if "$@"; then return; fi
		sleep 0.2
	done
	echo "gave up waiting for: $*" >&2
	return 1
}

is_in_state() { muster get job "$1" -o json | grep -q "\"state\": *\"$2\""; }

has_ended() { ! pgrep -P "$agent" >/dev/null; }

# No cluster may fall silent by itself, so that nothing changes between a listing and the test that compares with it.
start_broker() {
	(cd setup/broker1 && exec muster broker --settings broker.yaml --data "$work/$1" --silence 87600h) >"$1.log" 2>&1 &
	broker=$!
	await grep -q '^ready ' "$1.log"
}

kill_broker() {
	kill -9 "$broker"
	wait "$broker" || true
	broker=
}

list() {
	mkdir -p "$out/listed/$1"
	for kind in jobs queues clusters nodes reservations tokens; do
		muster get "$kind" -o json >"$out/listed/$1/$kind.json"
	done
}

job() {
	echo "{kind: Job, name: $1, queue: local, $3 podSets: [{count: 2, resources: {example.com/slot: 1}, command: [sh, -c, '$2']}]}" | muster apply -f -
}

# Only this cluster has an agent, and only it has slots. It has no CPUs, so that none of the seed's jobs can run there.
echo '{kind: Cluster, name: host, backend: process, labels: {site: here}, nodes: [{count: 2, resources: {example.com/slot: 4}}]}' >fleet.yaml

muster setup --broker 127.0.0.1:27400 --nats 127.0.0.1:24222 --etcd 127.0.0.1:22379 --out setup --at .
(cd setup/etcd1 && exec server --config-file etcd.yaml) >etcd.log 2>&1 &
servers=$!
(cd setup/nats1 && exec nats-server -c nats.conf) >nats.log 2>&1 &
servers="$servers $!"
await grep -q 'serving client traffic' etcd.log
await grep -q 'Server is ready' nats.log

# The restore writes the broker's snapshot, and all that follows is its log.
muster restore seed.backup --data broker
start_broker broker
muster resume
muster join host --out join.json
TMPDIR=$work muster agent --join join.json --data agent --fleet fleet.yaml --advertise 127.0.0.1 --user "$(id -u)" >agent.log 2>&1 &
agent=$!
await grep -q '^ready ' agent.log

muster token create carol --role submitter --queue local >token
muster token create gone --role viewer --ttl 720h >/dev/null
muster token revoke gone
muster apply -f - <<'END'
{kind: Queue, name: local, guarantee: {example.com/slot: 4}, max: {example.com/slot: 8}}
---
{kind: Reservation, name: nightly, queue: local, arrival: +20h, deadline: +23h, period: 24h, until: +100h, combine: order, prefer: late,
  stages: [{name: load, resources: {example.com/slot: 1}, duration: 10m}, {resources: {example.com/slot: 2}, count: 4, gang: 2, duration: 1h}]}
---
{kind: Job, name: overlaid, queue: lab.a, podSets: [{image: trainer, resources: {cpu: 1}, kubernetes: {tolerations: [{key: spot, operator: Exists}],
  initContainers: [{name: side, image: proxy, restartPolicy: Always, resources: {limits: {cpu: 500m}}}]}}]}
END
job booked true 'reservation: nightly,'
job reported 'echo rank $MUSTER_RANK' ''
job retried '[ $MUSTER_ATTEMPT = 2 ] && echo second' 'retries: 1,'
muster wait reported retried
job cancelled 'sleep 600' 'gracePeriod: 0s,'
await is_in_state cancelled Running
muster cancel cancelled
await is_in_state cancelled Cancelled

# These two end only after the broker is gone, so that nothing but the agent's directory has their results.
job unreported 'until [ -e "$TMPDIR/gate" ]; do sleep 0.1; done; echo done' ''
job failed 'until [ -e "$TMPDIR/gate" ]; do sleep 0.1; done; exit 3' ''
await is_in_state unreported Running
await is_in_state failed Running
muster cordon host/host-1

# The seed's agents are not there. This outlasts the lostAfter, grace period and margin of each of their jobs.
sleep 30
list broker
muster backup "$out/backup"
kill_broker
touch gate
await has_ended
sleep 2 # The agent writes the results to its journal.
kill -9 "$agent"
agent=

cp -r broker agent join.json token fleet.yaml "$out"
for file in authority/ca.crt authority/ca.key authority/secret broker1/broker.yaml nats1/nats.conf etcd1/etcd.yaml; do
	cp --parents "setup/$file" "$out"
done

muster restore "$out/backup" --data restored
start_broker restored
MUSTER_CONFIG=$work/restored/client.yaml
list restored
