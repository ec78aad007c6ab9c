"""Writing to URLs, through examples/copy and the shard writer."""

import json
import os
import random
import threading
from pathlib import Path

import pytest
from kit import BUILD, keys, run, write
from stand_ins import has_checksum

DATA = random.Random(0).randbytes(9_000_000)
BROKEN = "pipe:cat data; exit 1"


@pytest.fixture(autouse=True)
def data(clean_surroundings):
    write("data", DATA)


def copy(*args, **how):
    return run(*args, program=BUILD / "examples/copy", **how)


def test_a_file_gets_its_attributes_and_is_not_replaced():
    copy("data", "d/out", "step=7", 'note=é "x"')
    assert Path("d/out").read_bytes() == DATA
    assert json.loads(os.getxattr("d/out", "user.json")) == {"step": "7", "note": 'é "x"'}
    assert "`overwrite`" in copy("data", "d/out", status=1).err


@pytest.mark.parametrize(
    "attribute", ["plain", "a b=1", "k" * 33 + "=1", "k=" + "v" * 129, "k=a\r\nb: c"]
)
def test_a_bad_attribute_is_refused(server, attribute):
    assert "attribute" in copy("data", "s3://b/out", attribute, status=1).err and not server.log


def test_a_command_gets_the_whole_object_and_its_failure_is_reported():
    copy("data", "pipe:cat > out")
    assert Path("out").read_bytes() == DATA
    assert "saying: no room" in copy("data", "pipe:echo no room >&2; false", status=1).err


def test_put_to_nginx(nginx):
    copy("data", f"{nginx[1]}/out", env={"CURL_CA_BUNDLE": "cert"})
    assert Path("out").read_bytes() == DATA
    assert "exists" in copy("data", f"{nginx[0]}/out", status=1).err
    run(f"{nginx[0]}/s-%d.tgz", 1500, program=BUILD / "examples/make_dataset")
    assert len(keys(f"{nginx[0]}/s-{{0..1}}.tgz")) == 1500


def test_a_failed_write_leaves_no_object(nginx):
    for target in ["out", "pipe:cat > out", f"{nginx[0]}/out"]:
        copy(BROKEN, target, status=1)
        assert not os.path.exists("out")


def test_a_put_is_retried_but_not_sent_to_a_login_page(server):
    bodies = []

    def behave(request):
        bodies.append(request.body)
        request.reply([404, 503, 201, 404, 302][len(bodies) - 1], headers={"Location": "/login"})

    server.behave = behave
    copy("data", f"{server.url}/out")
    assert bodies == [b"", DATA, DATA]
    assert "login" in copy("data", f"{server.url}/out", status=1).err


@pytest.mark.parametrize("scheme, prefix", [("s3", "x-amz-meta-"), ("gs", "x-goog-meta-")])
@pytest.mark.parametrize("result", ["CompleteMultipartUploadResult", "Error"])
def test_a_multipart_upload_is_completed_or_else_aborted(server, scheme, prefix, result):
    parts = {}

    def behave(request):
        if request.command == "PUT":
            parts[request.query["partNumber"]] = has_checksum(request) and request.body
        root = "InitiateMultipartUploadResult" if "uploads" in request.query else result
        body = f"  <{root}><UploadId>a/b</UploadId></{root}>"
        request.reply(404 if request.command == "HEAD" else 200, body, {"ETag": '"e"'})

    server.behave = behave
    failing = result == "Error"
    copy("data", f"{scheme}://b/out", "step=7", status=int(failing))
    assert parts["1"] + parts["2"] == DATA and server.log[1].headers[f"{prefix}step"] == "7"
    sent = [f"{r.method} {r.path}" for r in server.log[1:]]
    assert [sent[0], *sorted(sent[1:3]), *sent[3:]] == [
        "POST /b/out?uploads=",
        "PUT /b/out?partNumber=1&uploadId=a%2Fb",
        "PUT /b/out?partNumber=2&uploadId=a%2Fb",
        "POST /b/out?uploadId=a%2Fb",
        *["DELETE /b/out?uploadId=a%2Fb"] * failing,
    ]


@pytest.mark.parametrize(
    "failure", ["InternalError", "ServiceUnavailable", "InvalidPart", "answer lost"]
)
def test_completing_an_upload_survives_a_transient_error_and_names_any_other(server, failure):
    completions = []

    def behave(request):
        if request.command == "HEAD":
            headers = {"Content-Length": len(DATA), "ETag": '"e-2"'}
            return request.reply(200 if completions else 404, headers=headers)
        root = "Initiate" if "uploads" in request.query else "Complete"
        body = f"<{root}MultipartUploadResult><UploadId>u</UploadId></{root}MultipartUploadResult>"
        if request.command == "POST" and root == "Complete":
            completions.append(request)
            if failure == "answer lost":
                return request.reply(404) if completions[1:] else request.reply(200, body, cut=5)
            body = body if completions[1:] else f"<Error><Code>{failure}</Code></Error>"
        return request.reply(200, body, {"ETag": '"e"'})

    server.behave = behave
    if failure == "InvalidPart":
        assert "(InvalidPart)" in copy("data", "s3://b/out", status=1).err
        assert len(completions) == 1 and server.log[-1].method == "DELETE"
        return
    copy("data", "s3://b/out")
    assert len(completions) == 2 and server.log[-1].method != "DELETE"


def test_writing_an_object_drops_it_from_the_cache(nginx, monkeypatch):
    monkeypatch.setenv("WDS_CACHE", "cache")
    for count in [3, 5]:
        run(f"{nginx[0]}/s-%d.tar", count, program=BUILD / "examples/make_dataset")
        assert len(keys(f"{nginx[0]}/s-0.tar")) == count


def test_equal_parts_go_together_and_only_the_start_describes_the_object(server):
    together, sizes = threading.Barrier(3, timeout=60), []

    def behave(request):
        if request.command == "PUT":
            together.wait()
            sizes.append(len(request.body))
        root = "Initiate" if "uploads" in request.query else "Complete"
        body = f"<{root}MultipartUploadResult><UploadId>u</UploadId></{root}MultipartUploadResult>"
        request.reply(404 if request.command == "HEAD" else 200, body, {"ETag": '"e"'})

    server.behave = behave
    encryption, payer = "x-amz-server-side-encryption", "x-amz-request-payer"
    env = {
        "SHARDFEED_HEADER": f"{encryption}: aws:kms\n{payer}: requester",
        "SHARDFEED_UPLOAD_PART_SIZE": "5M",
    }
    copy(write("data", bytes(11 << 20)), "s3://b/out", env=env)
    assert sorted(sizes) == [1 << 20, 5 << 20, 5 << 20]
    assert [r.path for r in server.log if r.headers[encryption]] == ["/b/out?uploads="]
    assert all(request.headers[payer] for request in server.log)
