# yaml-language-server: $schema=spec.schema.json
#
# Takes its location from the environment, and reads through a command:
#   DATA=build/demo build/shardfeed ls specs/environment.yaml
# $DATA is DATA, or else WDS_DATA. If neither is set, that is an error.

prefix: "pipe:cat " # before every URL, as "s3://" or "https://" could be
buckets: ${DATA}
datasets:
  - name: train
    shards: "train-{00..19}.tar"
