# yaml-language-server: $schema=spec.schema.json
#
# Several buckets are mirrors: each shard comes from the first that can open it.

datasets:
  - name: train
    buckets:
      - /scratch/shardfeed-demo # a fast copy, which may be partial or absent
      - $SPEC_DIR/../build/demo
    shards: "train-{00..19}.tar"
