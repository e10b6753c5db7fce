#!/bin/sh
# Builds an archive of a static muster for each of TARGETS, and their checksums, in the folder OUT.
set -eu
cd "$(dirname "$0")/.."
version=${1:-}
case $version in
'' | *[!A-Za-z0-9._+-]*)
  echo "usage: sh deploy/dist.sh VERSION, where VERSION has only letters, digits and . _ + -" >&2
  exit 2
  ;;
esac
targets=${TARGETS:-darwin/amd64 darwin/arm64 linux/amd64 linux/arm64}
# Set it to nothing to share Go's cache with other builds. The program then holds this host's paths.
flags=${BUILD_FLAGS--trimpath}
out=${OUT:-dist}
mkdir -p "$out"
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
trap 'exit 130' INT TERM

for target in $targets; do
  os=${target%/*} arch=${target#*/}
  name=muster-$version-$os-$arch
  echo "$out/$name.tar.gz"
  # The folders keep their places, so that the docs' links lead to them.
  mkdir -p "$stage/$name/deploy"
  cp -R LICENSE README.md docs "$stage/$name"
  cp -R deploy/examples deploy/monitoring deploy/systemd "$stage/$name/deploy"
  CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build $flags -ldflags "-s -X main.version=$version" -o "$stage/$name/muster" ./cmd/muster
  COPYFILE_DISABLE=1 tar -C "$stage" -czf "$stage/$name.tar.gz" "$name"
done

sum=$(command -v sha256sum || echo shasum -a 256)
(cd "$stage" && $sum -- *.tar.gz >SHA256SUMS)
mv "$stage"/*.tar.gz "$stage/SHA256SUMS" "$out"
