#!/bin/sh
# Has a commit write its fixtures, with its own production code. Run it from the top of the repository:
#
#   sh test/formats/testdata/recorder/record.sh COMMIT [FOLDER]
#
# The folder must be new, and is test/formats/testdata/releases/COMMIT by default. The logs come out the same each time.
# The site does not, since its keys and ids are random.
#
# The Go files here are laid over the commit's simulation, and use its brokers, agents, network and faults. They fit
# 64820e4. For a later release, fit them to its simulation, and add what it can do to the scripts and the workload.
set -eu

commit=$1
out=$(realpath -m "${2:-test/formats/testdata/releases/$commit}")
recorder=$PWD/test/formats/testdata/recorder
# Of the first sixteen seeds, these added the most to the scripts' coverage of conditions. The site starts from the last
# state of the first.
seeds=1,3,6,12,16

mkdir "$out"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
git archive "$commit" | tar -x -C "$scratch"
mkdir -p "$scratch/test/formats/recorder" "$scratch/site"
cp -r test/formats/internal "$scratch/test/formats"
cp -r "$scratch"/deploy/simulation/* "$recorder"/* "$scratch/test/formats/recorder"

cd "$scratch"
export CGO_ENABLED=0
go test -count=1 -v -run TestRecord ./test/formats/recorder -out "$out" -record "$seeds" -start "$scratch/site"
go build -o bin/ ./cmd/muster github.com/nats-io/nats-server/v2 go.etcd.io/etcd/server/v3
cd site
PATH=$scratch/bin:$PATH sh "$recorder/site.sh" "$out/site"
