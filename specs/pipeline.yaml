# yaml-language-server: $schema=spec.schema.json
#
# A whole input pipeline, with two splits. The first has another spec as a dataset.
# Try: build/shardfeed plan specs/pipeline.yaml --split train

options:
  batch-size: 64

# These are read when no split is named.
datasets:
  - name: balanced
    shards: $SPEC_DIR/weighted.yaml
    weight: 9
  - name: extra
    shards: $SPEC_DIR/../build/demo/train-00.tar
    weight: 1

splits:
  train:
    options:
      shuffle: window
  val:
    - shards: $SPEC_DIR/../build/demo/test-{00..01}.tar
