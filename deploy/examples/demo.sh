#!/bin/sh
# Runs one gang across three clusters. It needs muster and primes on PATH; `make demo` sees to that.
set -eu
cd "$(dirname "$0")"
data=$(mktemp -d)
export MUSTER_CONFIG="$data/client.yaml"
unset MUSTER_TOKEN

say() { printf '\n# %s\n' "$*"; }
show() { echo "\$ $*" && "$@"; }

say "Start a broker and three clusters."
echo '$ muster dev &'
mkfifo "$data/out"
muster dev --data "$data" --log-level warn >"$data/out" &
dev=$!
trap 'kill $dev 2>/dev/null && wait $dev; rm -rf "$data"' EXIT
trap 'exit 130' INT TERM
read -r ready <"$data/out"
echo "$ready"
show muster get clusters

say "Ask for 4 to 8 pods of 1 CPU each. No cluster has room for 4, and all three together have room for 7."
show muster apply -f primes/job.yaml
show muster logs -f primes
show muster wait primes
show muster get jobs

say "Now two teams each want more than their guarantee. One fair share spans all three clusters."
show muster apply -f shares.yaml
show muster get queues -o wide

say "Stop everything, and remove its data."
