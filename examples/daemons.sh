#!/bin/sh
# Runs two producers and three consumers on one directory. Usage: daemons.sh [BUILD_DIR]
set -eu
programs=${1:-$(dirname "$0")/../build}/examples
[ -x "$programs/producer" ] || { echo "build first: ./bootstrap build" >&2; exit 1; }
queue=$(mktemp -d)
started=
trap 'kill $started 2>/dev/null || :; rm -rf "$queue"' EXIT
trap 'exit 130' INT TERM

for name in north south; do
    "$programs/producer" "$queue" "$name" 10000 &
    started="$started $!"
done
for _ in 1 2 3; do
    "$programs/consumer" "$queue" &
    started="$started $!"
done
for pid in $started; do
    wait "$pid"
done
started=
echo "files left in the queue: $(find "$queue" -type f | wc -l)"
