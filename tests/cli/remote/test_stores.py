"""S3, GCS, Hugging Face and msc against stand-ins. interop/test_s3.py has a real S3 server."""

import itertools
import json
import os
import urllib.parse
from pathlib import Path

import pytest
from kit import keys, make_tar, run, samples, shards, write
from stand_ins import error, keys_json, signer

KEYS = {"AWS_ACCESS_KEY_ID": "FROMENV", "AWS_SECRET_ACCESS_KEY": "hunter2"}


@pytest.fixture(autouse=True)
def one_shard(clean_surroundings):
    make_tar("b/a.tar", ["a.x"])


def test_aws_credentials_come_from_the_environment_then_the_profile(server):
    def used(*options, env=None):
        assert keys("s3://b/a.tar", *options, env=env) == ["a"]
        return signer(server.log[-1])

    assert used() is None
    write(".aws/credentials", "\ufeff[default]\r\n# note\r\naws_access_key_id=PLAIN \r\n"
          "AWS_Secret_Access_Key = x\r\n\r\n[work]\naws_access_key_id = WORK\n"
          "aws_secret_access_key = y\naws_session_token = T\n")  # fmt: skip
    write(".aws/config", "[profile workshop]\nregion = no\n[profile work]\nregion = eu-west-3\n")
    assert used() == ("PLAIN", "us-east-1")
    assert used(env={"AWS_PROFILE": "work"}) == ("WORK", "eu-west-3")
    assert server.log[-1].headers["x-amz-security-token"] == "T"
    assert used(env={**KEYS, "AWS_REGION": "ap-south-1"}) == ("FROMENV", "ap-south-1")
    assert used("--anonymous", env=KEYS) is None
    assert "no AWS profile 'x'" in run("ls", "s3://b/a.tar", env={"AWS_PROFILE": "x"}, status=2).err


@pytest.mark.parametrize("announced", [True, False])
def test_a_credential_process_is_run_again_when_its_keys_expire(server, photos, announced):
    write(".aws/config", "[default]\ncredential_process = echo >> runs; cat keys\n")
    write("keys", keys_json(1, 0 if announced else 3600))

    def behave(request):
        if len(server.log) == 5:
            write("keys", keys_json(2, 3600))
            server.stopping.wait(0.6)
        if not announced and len(server.log) > 5 and signer(request)[0] == "K1":
            return request.reply(400, "<Error><Code>ExpiredToken</Code></Error>")
        return request.serve()

    server.behave = behave
    options = ["--part-size", "50K", "--connections", 1]
    assert samples("s3://b/p-0.tar", *options) == samples("b/p-0.tar")
    assert [signer(server.log[i])[0] for i in (0, -1)] == ["K1", "K2"]
    assert 2 <= Path("runs").read_text().count("\n") <= 6 < len(server.log) / 4


def test_keys_that_still_work_outlast_a_failed_renewal(server, photos):
    write(".aws/config", "[default]\ncredential_process = echo >> runs; cat keys && rm keys\n")
    write("keys", keys_json(1, 8))
    server.behave = lambda r: server.stopping.wait(4.2 * (len(server.log) == 1)) or r.serve()
    assert samples("s3://b/p-0.tar") == samples("b/p-0.tar")
    assert Path("runs").read_text().count("\n") >= 2


def test_a_credential_processs_output_is_never_shown(server):
    write(".aws/config", "[default]\ncredential_process = echo hunter2\n")
    message = run("ls", "s3://b/a.tar", status=1).err
    assert "credential_process" in message and "hunter2" not in message


def test_the_instance_role_is_asked_only_on_request(server):
    def behave(request):
        if (request.command, request.name) == ("PUT", "latest/api/token"):
            return request.reply(200, "session")
        if request.headers["X-aws-ec2-metadata-token"] == "session":
            named = request.name.endswith("credentials/trainer")
            return request.reply(200, keys_json(7, 3600, "Token") if named else "trainer\n")
        return request.serve() if signer(request) else request.reply(403)

    server.behave = behave
    assert "no credentials were sent" in run("ls", "s3://b/a.tar", status=1).err
    assert [request.path for request in server.log] == ["/b/a.tar"]
    assert keys("s3://b/{a,a,a}.tar", "--instance-role") == ["a"] * 3
    assert signer(server.log[-1])[0] == "K7" and len(server.log) == 1 + 3 + 3


def test_a_containers_role_comes_before_the_instances(server):
    def behave(request):
        if (request.name, request.headers["Authorization"]) == ("agent", "pod"):
            return request.reply(200, keys_json(8, 3600, "Token"))
        return request.serve()

    server.behave = behave
    env = {
        "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{server.url}/agent",
        "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": write("token", "pod\n"),
    }
    assert keys("s3://b/a.tar", "--instance-role", env=env) == ["a"]
    assert signer(server.log[-1])[0] == "K8" and len(server.log) == 2
    env = {"AWS_WEB_IDENTITY_TOKEN_FILE": "token"}
    assert keys("s3://b/a.tar", "--instance-role", env=env) == ["a"]
    assert not signer(server.log[-1]) and len(server.log) == 3, "it must not act as its node"


def test_a_profiles_services_give_the_endpoint(server):
    other = "endpoint_url = http://127.0.0.1:1\n"
    services = f"[services x]\nsqs =\n  {other}s3 =\n  # ours\n  endpoint_url = {server.url}\n"
    write(".aws/config", f"[services y]\ns3 =\n  {other}[default]\nservices = x\n{other}{services}")
    assert keys("s3://b/a.tar", "--retries", 0, env={"AWS_ENDPOINT_URL": ""}) == ["a"]


def test_an_expired_token_does_not_hide_an_object_that_exists(server):
    write(".aws/config", "[default]\ncredential_process = cat keys\n")
    write("keys", keys_json(1, 3600))

    def behave(request):
        if signer(request)[0] == "K2":
            return request.serve()
        write("keys", keys_json(2, 3600))
        server.stopping.wait(0.1)
        return request.reply(400, "<Error><Code>ExpiredToken</Code></Error>")

    server.behave = behave
    done = run("cat", "b/a.tar", "-o", "s3://b/a.tar", "--manifest", "none", status=1)
    assert "`overwrite`" in done.err and {request.method for request in server.log} == {"HEAD"}


def test_a_buckets_region_is_learnt_once(server):
    wrong = dict(code=301, headers={"x-amz-bucket-region": "eu-north-1"})
    server.behave = lambda r: r.serve() if signer(r)[1] == "eu-north-1" else r.reply(**wrong)
    assert keys("s3://b/{a,a,a}.tar", "--threads", 1, env=KEYS) == ["a"] * 3
    assert len(server.log) == 4


@pytest.mark.parametrize(
    "url, host",
    [
        ("s3://my-data/a", "my-data.s3.eu-west-1.amazonaws.com"),
        ("s3://my.data/a", "s3.eu-west-1.amazonaws.com"),
        ("gs://b/a", "storage.googleapis.com"),
        ("az://c@me/a", "me.blob.core.windows.net"),
        ("az://c@me.dfs.core.windows.net/a", "me.blob.core.windows.net"),
        ("hf://datasets/o/n/a", "huggingface.co"),
    ],
)
def test_each_service_has_its_own_host(server, url, host):
    """The request gets no further than our proxy, which refuses it."""
    server.behave = lambda request: request.reply(502)
    env = dict(
        AWS_ENDPOINT_URL="", STORAGE_EMULATOR_HOST="", HF_ENDPOINT="", AWS_REGION="eu-west-1"
    )
    env["AZURE_STORAGE_SERVICE_ENDPOINT"] = ""
    run("ls", url, "--proxy", server.url, "--retries", 0, env=env, status=1)
    assert [(r.method, r.path) for r in server.log] == [("CONNECT", f"{host}:443")]


@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_a_listing_goes_through_all_its_pages_even_empty_ones(server, scheme):
    pages = [["d/a b+&.tar", "d/._a.tar"], [], ["d/é.tar", "d/x.txt", "d/Z.tar"]]

    def behave(request):
        assert request.query["prefix"] == "d/" and list(request.query) == sorted(request.query)
        page = len(request.query.get("continuation-token", ""))
        names = "".join(
            f"<Contents><Key>{urllib.parse.quote_plus(n)}</Key></Contents>" for n in pages[page]
        )
        token = f"<NextContinuationToken>{'=' * (page + 1)}</NextContinuationToken>"
        more = f"<IsTruncated>true</IsTruncated>{token}" * (page < 2)
        body = f"<EncodingType>url</EncodingType>{names}{more}"
        request.reply(200, f"<ListBucketResult>{body}</ListBucketResult>")

    server.behave = behave
    expected = [f"{scheme}://b/d/{name}.tar" for name in ["Z", "a b+&", "é"]]
    assert shards(f"{scheme}://b/d/*.tar") == expected
    assert "no object matches" in run("shards", f"{scheme}://b/d/*.zip", status=1).err
    server.behave = lambda request: request.reply(200, "<html></html>")
    assert "ListBucketResult" in run("shards", f"{scheme}://b/*", status=1).err


def test_gcs_takes_a_token_from_a_variable_or_a_command(server):
    keys("gs://b/a.tar")
    keys("gs://b/a.tar", env={"GCS_OAUTH_TOKEN": "one"})
    keys("gs://b/{a,a}.tar", "--gcs-token-command", "echo >> runs; echo two")
    assert [r.headers["Authorization"] for r in server.log] == [None, "Bearer one"] + [
        "Bearer two"
    ] * 2
    assert Path("runs").read_text() == "\n"


@pytest.mark.parametrize(
    "url, path",
    [
        ("hf://datasets/o/n/d/a b.tar", "/datasets/o/n/resolve/main/d/a%20b.tar"),
        ("hf://datasets/o/n@v1.0/a.tar", "/datasets/o/n/resolve/v1.0/a.tar"),
        ("hf://datasets/o/n@refs/pr/3/a.tar", "/datasets/o/n/resolve/refs%2Fpr%2F3/a.tar"),
        ("hf://o/n/a.tar", "/o/n/resolve/main/a.tar"),
        ("hf://models/o/n/a.tar", "/o/n/resolve/main/a.tar"),
        ("hf://buckets/o/n/d/a.tar", "/buckets/o/n/resolve/d/a.tar"),
    ],
)
def test_a_hub_url_is_resolved_and_its_token_stays_off_the_cdn(server, new_server, url, path):
    cdn = new_server()
    server.behave = lambda request: request.reply(302, headers={"Location": f"{cdn.url}/b/a.tar"})
    write(".cache/huggingface/token", "saved\n")
    assert keys(url) == keys(url, env={"HF_TOKEN": "given"}) == ["a"]
    assert [(r.path, r.headers["Authorization"]) for r in server.log] == [
        (path, "Bearer saved"),
        (path, "Bearer given"),
    ]
    assert [request.headers["Authorization"] for request in cdn.log] == [None, None]


@pytest.mark.parametrize(
    "url", ["hf://datasets/o/n", "hf://buckets/o/n@v/a", "s3://b", "s3:///a", "s3://b/d/", "az://b"]
)
def test_a_url_that_names_no_object_is_refused(server, url):
    assert url in run("ls", url, status=1).err and not server.log


def msc_config(server):
    def profile(kind, credentials=None, **options):
        extra = {"credentials_provider": credentials} if credentials else {}
        return {"storage_provider": {"type": kind, "options": options}, **extra}

    keys = {"type": "S3Credentials", "options": {"access_key": "MSC", "secret_key": "${SECRET}"}}
    token = {"type": "HuggingFaceCredentials", "options": {"access_token": "$SECRET"}}
    profiles = {
        "disk": profile("file", base_path=f"{os.getcwd()}/b"),
        "s3": profile("s3", keys, base_path="b/", region_name="here", endpoint_url=server.url),
        "gcs": profile("gcs", base_path="b", skip_signature=True),
        "hub": profile(
            "huggingface", token, repository_id="o/n", repo_type="dataset", base_path="d"
        ),
        "azure": profile("azure", base_path="b"),
        "mapped": profile("file", base_path="/") | {"metadata_provider": {"type": "manifest"}},
    }
    return json.dumps({"profiles": profiles, "cache": {}})


def test_each_msc_provider(server):
    write(".msc_config.yaml", msc_config(server))
    make_tar("datasets/o/n/resolve/main/d/a.tar", ["a.x"])
    env = {"SECRET": "s", "GCS_OAUTH_TOKEN": "unused"}
    assert keys("msc://{disk,s3,gcs,hub}/a.tar", "--threads", 1, env=env) == ["a"] * 4
    assert signer(server.log[0]) == ("MSC", "here")
    assert [r.headers["Authorization"] for r in server.log[1:]] == [None, "Bearer s"]
    assert shards("msc://disk/*.tar") == ["msc://disk/a.tar"]
    assert "metadata_provider" in run("ls", "msc://mapped/a.tar", status=1).err
    for name, words in [("s3", "not set"), ("azure", "not supported"), ("none", "no msc profile")]:
        assert words in run("ls", f"msc://{name}/a.tar", status=1).err


def test_the_first_msc_configuration_that_exists_is_used():
    folders = ["given", "xdg/msc/config", ".msc_config", ".config/msc/config", "sys/msc/config"]
    paths = [f"{stem}.{kind}" for stem, kind in itertools.product(folders, ["yaml", "json"])]
    paths.remove("given.json")
    for number, path in enumerate(paths):
        make_tar(f"{number}/a.tar", [f"{number}.x"])
        provider = {"type": "file", "options": {"base_path": f"{os.getcwd()}/{number}"}}
        write(path, json.dumps({"profiles": {"p": {"storage_provider": provider}}}))
    env = {"MSC_CONFIG": "given.yaml", "XDG_CONFIG_HOME": "xdg", "XDG_CONFIG_DIRS": "none:sys"}
    for number, path in enumerate(paths):
        assert keys("msc://p/a.tar", env=env) == [str(number)]
        os.remove(path)


@pytest.mark.parametrize("status", [400, 307])
def test_a_region_may_be_named_in_the_body_or_with_a_redirect(server, status):
    body = "<Error><Code>AuthorizationHeaderMalformed</Code><Region>eu-north-1</Region></Error>"
    wrong = dict(code=status, body=body, headers={"Location": "http://127.0.0.1:1/b/a.tar"})
    server.behave = lambda r: r.serve() if signer(r)[1] == "eu-north-1" else r.reply(**wrong)
    assert keys("s3://b/a.tar", env=KEYS) == ["a"] and len(server.log) == 2


def through_proxy(server, endpoint, *options, env=KEYS):
    """Every request goes to our server as a proxy, which answers for any host itself."""
    assert keys(
        "s3://b/a.tar", "--proxy", server.url, *options, env={**env, "AWS_ENDPOINT_URL": endpoint}
    ) == ["a"]
    return server.log[-1].path


def test_a_bucket_goes_in_the_host_or_the_path(server):
    server.behave = lambda request: request.serve("b/a.tar")
    virtual, store = ["--s3-addressing", "virtual"], "http://store.test:81/"
    assert through_proxy(server, store) == "http://store.test:81/b/a.tar"
    assert through_proxy(server, store, *virtual) == "http://b.store.test:81/a.tar"
    assert through_proxy(server, "http://cwlota.com") == "http://b.cwlota.com/a.tar"
    assert through_proxy(server, "http://127.0.0.1:1", *virtual) == "http://127.0.0.1:1/b/a.tar"
    write(".aws/config", "[default]\ns3 =\n  addressing_style = virtual\n")
    assert through_proxy(server, store) == "http://b.store.test:81/a.tar"


@pytest.mark.parametrize(
    "host, signed", [("b.s3-eu-west-1.amazonaws.com", True), ("s3.test", False)]
)
def test_a_redirect_is_signed_anew_only_within_aws(server, host, signed):
    moved = dict(code=307, headers={"Location": f"http://{host}/a.tar"})
    server.behave = lambda r: r.serve("b/a.tar") if host in r.path else r.reply(**moved)
    through_proxy(server, "http://s3.amazonaws.com")
    assert bool(signer(server.log[-1])) == signed and server.log[-1].headers["Host"] == host


def test_configured_endpoints_can_be_ignored(server):
    server.behave = lambda request: request.reply(502)
    env = {"AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "true"}
    run("ls", "s3://b/a.tar", "--proxy", server.url, "--retries", 0, env=env, status=1)
    assert [request.path for request in server.log] == ["b.s3.us-east-1.amazonaws.com:443"]


def test_a_profile_names_the_certificates_to_trust(nginx):
    write(".aws/config", f"[default]\nca_bundle = cert\nendpoint_url = {nginx[1]}\n")
    assert keys("s3://b/a.tar", env={"AWS_ENDPOINT_URL": ""}) == ["a"]


def test_the_metadata_service_may_know_only_version_1(server):
    def behave(request):
        if request.command == "PUT":
            return request.reply(405)
        if request.name.startswith("latest/"):
            named = request.name.endswith("credentials/trainer")
            return request.reply(200, keys_json(7, 3600, "Token") if named else "trainer\n")
        return request.serve()

    server.behave = behave
    assert keys("s3://b/a.tar", "--instance-role") == ["a"] and signer(server.log[-1])[0] == "K7"
    run(
        "ls",
        "s3://b/a.tar",
        "--instance-role",
        env={"AWS_EC2_METADATA_V1_DISABLED": "true"},
        status=1,
    )


def test_a_bucket_gets_its_own_headers_and_a_warning_names_any_other(server):
    server.behave = lambda r: r.serve() if r.headers["x-amz-request-payer"] else r.reply(403)
    lines = "x-amz-request-payer: requester \r\nx-amz-storage-class: GLACIER\nX-Key: hunter2\n"
    done = run("ls", "s3://b/{a,a}.tar", env={**KEYS, "SHARDFEED_HEADER": lines})
    assert done.err.count("'X-Key' is not sent") == 1 and "hunter2" not in done.err
    headers = server.log[0].headers
    assert "x-amz-request-payer" in headers["Authorization"], "it must be signed"
    assert "X-Key" not in headers and "x-amz-storage-class" not in headers


def test_a_storage_option_in_the_environment_yields_to_the_callers(server):
    env = {"SHARDFEED_GCS_TOKEN_COMMAND": "echo one", "SHARDFEED_LIMIT": "0"}
    assert (
        keys("gs://b/a.tar", env=env)
        == keys("gs://b/a.tar", "--gcs-token-command", "echo two", env=env)
        == ["a"]
    )
    assert [r.headers["Authorization"] for r in server.log] == ["Bearer one", "Bearer two"]
    assert "SHARDFEED_RETRIES" in run("ls", "b/a.tar", env={"SHARDFEED_RETRIES": "x"}, status=2).err


def test_configuration_is_read_once_but_again_after_a_refusal(server):
    def profile(key):
        write(".aws/credentials", f"[default]\naws_access_key_id={key}\naws_secret_access_key=x\n")

    def behave(request):
        profile("NEW")
        write(".msc_config.json", "no longer a configuration")
        refused = len(server.log) == 3
        return error(request, 403, "InvalidAccessKeyId") if refused else request.serve()

    profile("OLD")
    provider = {"type": "s3", "options": {"base_path": "b"}}
    write(".msc_config.json", json.dumps({"profiles": {"p": {"storage_provider": provider}}}))
    server.behave = behave
    assert keys("msc://p/{a,a,a}.tar", "--threads", 1) == ["a"] * 3
    assert [signer(request)[0] for request in server.log] == ["OLD", "OLD", "OLD", "NEW"]


@pytest.mark.parametrize(
    "url", ["s3://b--usw2-az1--x-s3/a.tar", "s3://arn:aws:s3:r:1:accesspoint/p/a", "abfss://c@me/a"]
)
def test_what_is_not_supported_says_so(server, url):
    assert "not supported" in run("ls", url, status=1).err and not server.log
