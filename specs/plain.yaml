# yaml-language-server: $schema=spec.schema.json
#
# Two datasets, each used whole. An epoch is all their shards, shuffled together.
# These specs read the data that `./bootstrap demo` makes: build/shardfeed ls specs/plain.yaml

buckets: $SPEC_DIR/../build/demo # $SPEC_DIR is this file's folder
datasets:
  - name: train
    shards: "train-{00..19}.tar" # quote a pattern, or YAML may take its braces for a mapping
  - name: extra
    shards: ["test-00.tar", "test-01.tar"]
