# yaml-language-server: $schema=spec.schema.json
#
# Balances datasets sample by sample: three quarters from the first, however large each is.

buckets: $SPEC_DIR/../build/demo

# When a dataset runs out:
#   repeat    start it again, until every dataset has been read through (the default)
#   continue  go on with the others
#   stop      end the epoch
exhausted: repeat

datasets:
  - name: large
    shards: "train-{00..19}.tar"
    weight: 0.75
  - name: small
    shards: "test-{00..01}.tar"
    weight: 0.25
