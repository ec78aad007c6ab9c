# yaml-language-server: $schema=spec.schema.json
#
# Balances datasets by whole shards. The picks come from the seed and the epoch, so all ranks agree
# on them. Compare: build/shardfeed shards specs/choose-resample.yaml --epoch 1

buckets: $SPEC_DIR/../build/demo
datasets:
  - name: large
    shards: "train-{00..19}.tar"
    choose: 6 # 6 different shards each epoch
  - name: small
    shards: "test-{00..01}.tar"
    resample: 4 # 4 shards each epoch, with replacement
