"""S3 against MinIO, which checks signatures; and msc:// against multi-storage-client."""

import concurrent.futures
import json
import os
import random
import sys
from pathlib import Path

import boto3
import pytest
import servers
from kit import BUILD, keys, run, samples, shards, write

USER, SECRET = "tester", "se/cr+et-hunter2"
LARGE = random.Random(0).randbytes(20_000_000)


@pytest.fixture
def s3(clean_surroundings, monkeypatch):
    port = servers.free_port()
    settings = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}", "AWS_DEFAULT_REGION": "us-east-1"}
    settings.update(AWS_ACCESS_KEY_ID=USER, AWS_SECRET_ACCESS_KEY=SECRET)
    settings.update(MINIO_ROOT_USER=USER, MINIO_ROOT_PASSWORD=SECRET)
    settings.update(MINIO_BROWSER="off", MINIO_UPDATE="off")
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    minio = Path(sys.executable).with_name("minio")
    with servers.running([minio, "server", "--address", f"127.0.0.1:{port}", "store"], port):
        client = boto3.client("s3")
        client.create_bucket(Bucket="data")
        yield client


def copy(*args, **how):
    return run(*args, program=BUILD / "examples/copy", **how)


def test_signed_and_anonymous_reads(s3, photos):
    names = ["plain.tar", "a b+c=d&e.tar", "日本/%41~(x)!.tar"]
    for number, name in enumerate(names):
        s3.upload_file(f"b/p-{number}.tar", "data", name)
    urls = [f"s3://data/{name}" for name in names]
    assert samples(*urls, "--part-size", "300K") == samples(photos)
    assert samples("s3://data/a b+*.tar", "s3://data/*/*.tar") == samples("b/p-{1,2}.tar")

    message = run("ls", urls[0], env={"AWS_SECRET_ACCESS_KEY": "hunter3"}, status=1).err
    assert "SignatureDoesNotMatch" in message and "hunter" not in message
    assert "NoSuchKey" in run("ls", "s3://data/none.tar", status=1).err
    assert "403" in run("ls", urls[0], "--anonymous", status=1).err
    signed = s3.generate_presigned_url("get_object", {"Bucket": "data", "Key": names[1]})
    assert samples(signed) == samples("b/p-1.tar")
    rule = dict(
        Effect="Allow", Principal="*", Action="s3:GetObject", Resource="arn:aws:s3:::data/*"
    )
    s3.put_bucket_policy(
        Bucket="data", Policy=json.dumps({"Version": "2012-10-17", "Statement": [rule]})
    )
    assert len(keys(urls[0], "--anonymous")) == 50


def test_a_glob_goes_past_the_first_page(s3):
    names = [f"many/{i:04d}.tar" for i in range(1100)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: s3.put_object(Bucket="data", Key=name), names))
    assert shards("s3://data/many/*.tar") == [f"s3://data/{name}" for name in names]


@pytest.mark.parametrize("size", [0, 1000, 8 * 2**20, len(LARGE)])
def test_an_upload_arrives_whole_with_its_attributes(s3, size):
    copy(write("in", LARGE[:size]), "s3://data/a b/out", "step=7", "Step-Note=two  spaces")
    stored = s3.get_object(Bucket="data", Key="a b/out")
    assert stored["Body"].read() == LARGE[:size]
    assert stored["Metadata"] == {"step": "7", "step-note": "two  spaces"}
    copy("s3://data/a b/out", "back")
    assert Path("back").read_bytes() == LARGE[:size]
    assert "exists" in copy("in", "s3://data/a b/out", status=1).err


def test_a_failed_upload_leaves_no_object_and_no_parts(s3):
    copy(f"pipe:cat {write('in', LARGE)}; false", "s3://data/out", status=1)
    assert "Contents" not in s3.list_objects_v2(Bucket="data")
    assert "Uploads" not in s3.list_multipart_uploads(Bucket="data", Prefix="out")


MSC_PEER = """
import sys, json, multistorageclient as msc
client, _ = msc.resolve_storage_client(sys.argv[1])
client.write("theirs/p.tar", open("b/p-0.tar", "rb").read())
assert client.read("ours/p.tar") == open("b/p-1.tar", "rb").read()
print(json.dumps(client.info("ours/p.tar").metadata))
"""


@pytest.mark.parametrize("profile", ["disk", "bucket"])
def test_multi_storage_client_and_we_read_each_others_objects(s3, photos, monkeypatch, profile):
    os.mkdir("disk")
    config = """
profiles:
  disk:
    storage_provider: {type: file, options: {base_path: "${HOME}/disk"}}
  bucket:
    storage_provider:
      type: s3
      options: {base_path: data/base, region_name: us-east-1, endpoint_url: $AWS_ENDPOINT_URL}
    credentials_provider:
      type: S3Credentials
      options: {access_key: tester, secret_key: "${MINIO_ROOT_PASSWORD}"}
"""
    write(".config/msc/config.yaml", config)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not the one to use")
    copy("b/p-1.tar", f"msc://{profile}/ours/p.tar", "step=7")
    assert json.loads(run("-c", MSC_PEER, f"msc://{profile}/", program=sys.executable).out) == {
        "step": "7"
    }
    assert samples(f"msc://{profile}/theirs/*.tar") == samples("b/p-0.tar")
    run(f"msc://{profile}/w-%d.tar", 1200, program=BUILD / "examples/make_dataset")
    assert len(keys(f"msc://{profile}/w-*.tar")) == 1200
