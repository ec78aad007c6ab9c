"""Credentials from the services' commands, which are scripts here. interop/test_providers.py has
the Python packages."""

import json
import os
from pathlib import Path

import pytest
from kit import keys, make_tar, run, write
from stand_ins import Azure, keys_json, signer


@pytest.fixture(autouse=True)
def only_our_commands(clean_surroundings, monkeypatch):
    make_tar("b/a.tar", ["a.x"])
    monkeypatch.setenv("PATH", os.path.abspath("bin"))
    monkeypatch.delenv("SHARDFEED_FIND_CREDENTIALS")


def install(name, script):
    os.chmod(write(f"bin/{name}", f'#!/bin/sh\necho "$@" >> asked\n{script}\n'), 0o755)


def asked():
    return Path("asked").read_text().splitlines() if os.path.exists("asked") else []


def test_a_public_bucket_opens_with_no_search(server):
    for name in ("aws", "gcloud", "az"):
        install(name, "exit 1")
    write(".aws/config", "[default]\nsso_account_id = 1\n")
    assert keys("{s3,gs,az}://b/a.tar") == ["a"] * 3
    assert len(server.log) == 3 and not asked()


@pytest.mark.parametrize(
    "profile",
    ["", "sso_account_id = 1", "login_session = x"]
    + ["role_arn = r\naws_access_key_id = SOURCE\naws_secret_access_key = x"],
)
def test_aws_is_asked_once_after_a_refusal_and_given_no_profile(server, profile):
    install("aws", f"echo '{keys_json(1, 3600)}'")
    write(".aws/config", f"[default]\n{profile}\n")
    server.behave = lambda request: request.serve() if signer(request) else request.reply(403)
    assert keys("s3://b/{a,a,a}.tar", "--threads", 1) == ["a"] * 3
    assert asked() == ["configure export-credentials --format process"]
    assert [signer(request) for request in server.log] == [None] + [("K1", "us-east-1")] * 3


def test_a_profiles_own_process_comes_before_its_single_sign_on(server):
    process = f"credential_process = echo '{keys_json(2, 3600)}'"
    write(".aws/config", f"[default]\nsso_account_id = 1\n{process}\n")
    assert keys("s3://b/a.tar") == ["a"] and signer(server.log[0])[0] == "K2"


def test_a_request_may_need_another_region_and_then_keys(server):
    def behave(request):
        if len(server.log) == 1:
            return request.reply(403, headers={"x-amz-bucket-region": "eu-north-1"})
        return (
            request.reply(200, "<ListBucketResult><Key>a.tar</Key></ListBucketResult>")
            if request.query
            else request.serve()
        )

    install("aws", f"echo '{keys_json(1, 3600)}'")
    server.behave = behave
    assert keys("s3://b/*.tar") == ["a"]
    assert [signer(request) for request in server.log] == [None] + [("K1", "eu-north-1")] * 2


def test_gcloud_is_asked_again_when_its_token_is_refused(server):
    def behave(request):
        if len(server.log) == 3:
            write("token", "second\n")
            server.stopping.wait(0.06)  # refusals that come together share one renewal
        token = Path("token").read_text().strip()
        return (
            request.serve()
            if request.headers["Authorization"] == f"Bearer {token}"
            else request.reply(401)
        )

    install("gcloud", "read token < token; echo $token")
    write("token", "first\n")
    server.behave = behave
    assert keys("gs://b/{a,a}.tar", "--threads", 1) == ["a"] * 2
    assert asked() == ["auth print-access-token"] * 2
    assert keys("gs://b/a.tar", env={"GOOGLE_APPLICATION_CREDENTIALS": "key.json"}) == ["a"]
    assert asked()[-1] == "auth application-default print-access-token"


def test_az_gives_a_bearer_token(server):
    Azure(server)
    install("az", f"echo '{json.dumps({'accessToken': 'good', 'expires_on': 2**31})}'")
    assert keys("az://b/*.tar") == ["a"] and len(asked()) == 1


@pytest.mark.parametrize("name", ["a.tar", "*.tar"])
def test_a_failed_search_joins_the_refusal_and_is_not_repeated(server, name):
    server.behave = lambda request: request.reply(403)
    assert "no `aws` command" in run("ls", f"s3://b/{name}", status=1).err
    install("aws", "echo hunter2; echo the session has expired >&2; exit 1")
    message = run("ls", f"s3://b/{{a,b}}{name}", "--threads", 1, status=1).err
    assert "HTTP 403" in message and "session has expired" in message and "hunter2" not in message
    run("ls", "s3://b/{a,b,c}.tar", "--on-error", "skip", "--threads", 1)
    assert len(asked()) == 2
    for option in ["--anonymous", "--find-credentials=false"]:
        run("ls", f"s3://b/{name}", option, status=1)
    assert len(asked()) == 2
