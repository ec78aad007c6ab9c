"""Credentials from botocore, google-auth and huggingface_hub, whose endpoints are all our server.
Each run is a new process, with no commands to fall back on and a dead end as its proxy."""

import datetime
import json
import sys
import urllib.parse
from pathlib import Path

import pytest
from kit import make_tar, run, write
from stand_ins import signer

LOADER = "import sys, shardfeed; print(*[s['__key__'] for s in shardfeed.Loader(sys.argv[1])])"
DROP_IN = """
import sys, torch, shardfeed.wds as wds
dataset = wds.WebDataset(sys.argv[1], shardshuffle=False)
print(*[s['__key__'] for s in torch.utils.data.DataLoader(dataset, batch_size=None, num_workers=1)])
"""


@pytest.fixture(autouse=True)
def only_our_server(server, monkeypatch):
    make_tar("b/a.tar", ["a.x"])
    monkeypatch.delenv("SHARDFEED_FIND_CREDENTIALS")
    monkeypatch.setenv("PATH", "/nowhere")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    for name in ("GCE_METADATA_HOST", "GCE_METADATA_IP"):
        monkeypatch.setenv(name, server.url.removeprefix("http://"))
    for name in ("http_proxy", "https_proxy"):
        monkeypatch.setenv(name, "http://127.0.0.1:1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def read(url, script=LOADER, **how):
    return run("-c", script, url, program=sys.executable, **how)


def in_seconds(seconds):
    return datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=seconds)


def sts_reply(request, key, seconds=3600):
    action = dict(urllib.parse.parse_qsl(request.body.decode()))["Action"]
    values = dict(AccessKeyId=key, SecretAccessKey="s", SessionToken="t")
    values["Expiration"] = in_seconds(seconds).strftime("%Y-%m-%dT%H:%M:%SZ")
    inner = "".join(f"<{name}>{value}</{name}>" for name, value in values.items())
    result = f"<{action}Result><Credentials>{inner}</Credentials></{action}Result>"
    return request.reply(200, f"<{action}Response>{result}</{action}Response>")


def test_a_public_bucket_imports_no_provider(server):
    check = "; assert not {'botocore', 'google.auth', 'huggingface_hub'} & set(sys.modules)"
    assert read("{s3,gs}://b/a.tar", LOADER + check).out == "a a\n" and len(server.log) == 2


@pytest.mark.parametrize("how", ["web identity", "assumed role", "single sign-on", "instance"])
def test_botocore_finds_keys(server, how):
    def behave(request):
        if request.command == "POST":
            return sts_reply(request, "FOUND")
        if request.name == "federation/credentials":
            keys = dict(accessKeyId="FOUND", secretAccessKey="s", sessionToken="t")
            keys["expiration"] = int(in_seconds(3600).timestamp() * 1000)
            return request.reply(200, json.dumps({"roleCredentials": keys}))
        if request.name.startswith("latest/") and how == "instance":
            keys = dict(AccessKeyId="FOUND", SecretAccessKey="s", Token="t")
            keys["Expiration"] = in_seconds(3600).isoformat()
            return request.reply(200, json.dumps(keys) if request.name.endswith("/r") else "r")
        return request.serve() if signer(request) == ("FOUND", "us-east-1") else request.reply(403)

    server.behave = behave
    role, env = "arn:aws:iam::123456789012:role/trainer", {}
    if how == "web identity":
        env = {"AWS_WEB_IDENTITY_TOKEN_FILE": write("token", "a token"), "AWS_ROLE_ARN": role}
    elif how == "assumed role":
        source = "[profile me]\naws_access_key_id = ME\naws_secret_access_key = s\n"
        write(".aws/config", f"[default]\nrole_arn = {role}\nsource_profile = me\n{source}")
    elif how == "single sign-on":
        login = "sso_start_url = u\nsso_region = us-east-1\nsso_account_id = 1\nsso_role_name = r"
        write(".aws/config", f"[default]\n{login}\n")
        token = {"accessToken": "t", "expiresAt": in_seconds(3600).isoformat()}
        name = "51e69892ab49df85c6230ccc57f8e1d1606caccc"  # the SHA-1 of the start URL
        write(f".aws/sso/cache/{name}.json", json.dumps(token))
    assert read("s3://b/{a,a}.tar", env=env).out == "a a\n"


def test_keys_are_renewed_before_they_expire(server):
    def behave(request):
        if request.command == "POST":
            issued.append(f"K{len(issued)}")
            return sts_reply(request, issued[-1], 3600 if issued[1:] else 3)
        if not signer(request):
            return request.reply(403)
        server.stopping.wait(1.6 * (signer(request)[0] == "K0"))
        return request.serve()

    issued = []
    server.behave = behave
    env = {"AWS_WEB_IDENTITY_TOKEN_FILE": write("token", "a token"), "AWS_ROLE_ARN": "a" * 20}
    script = LOADER.replace("[1])", "[1], threads=1)")
    assert read("s3://b/{a,a}.tar", script, env=env).out == "a a\n"
    assert signer(server.log[-1])[0] == "K1" and len(issued) == 2


def test_a_providers_failure_is_in_the_error(server):
    server.behave = lambda request: request.reply(403)
    login = "sso_start_url = u\nsso_region = us-east-1\nsso_account_id = 1\nsso_role_name = r"
    write(".aws/config", f"[default]\n{login}\n")
    message = read("s3://b/a.tar", status=1).err
    assert "AccessError" in message and "botocore gave no credentials: SSOTokenLoadError" in message


@pytest.mark.parametrize(
    "how, script", [("service account", DROP_IN), ("metadata", LOADER)], ids=["key", "metadata"]
)
def test_google_auth_finds_a_token(server, how, script):
    def behave(request):
        if request.name.endswith("token"):
            token = json.dumps({"access_token": "found", "expires_in": 3600})
            return request.reply(200, token, {"Content-Type": "application/json"})
        if not request.name.startswith("b/"):
            account = json.dumps({"email": "me@example.test", "scopes": []})
            headers = {"Metadata-Flavor": "Google", "Content-Type": "application/json"}
            return request.reply(200 if how == "metadata" else 404, account, headers)
        return (
            request.serve()
            if request.headers["Authorization"] == "Bearer found"
            else request.reply(401)
        )

    server.behave = behave
    env = {}
    if how == "service account":
        run("genrsa", "-out", "key", 2048, program="/usr/bin/openssl")
        key = dict(type="service_account", client_email="me@example.test", project_id="p")
        key.update(token_uri=f"{server.url}/token", private_key=Path("key").read_text())
        env = {"GOOGLE_APPLICATION_CREDENTIALS": write("key.json", json.dumps(key))}
    assert read("gs://b/a.tar", script, env=env).out == "a\n"


def test_huggingface_hub_is_asked_after_a_refusal(server):
    """The token is one that only the package knows, as in a notebook."""
    server.behave = lambda r: r.serve("b/a.tar") if r.headers["Authorization"] else r.reply(401)
    assert "HF_TOKEN" in read("hf://datasets/o/n/a.tar", status=1).err
    script = f"import huggingface_hub; huggingface_hub.get_token = lambda: 'found'; {LOADER}"
    assert read("hf://datasets/o/n/a.tar", script).out == "a\n"
    assert server.log[-1].headers["Authorization"] == "Bearer found"
