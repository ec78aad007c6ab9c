"""Azure Blob Storage, against a stand-in."""

import random
from pathlib import Path

import pytest
from kit import BUILD, counters, index, keys, make_tar, run, samples, write
from stand_ins import Azure


@pytest.fixture
def azure(server, photos):
    return Azure(server)


def test_a_container_is_listed_and_read_with_a_sas_or_a_token(server, azure, photos):
    connection = f"BlobEndpoint={server.url}/;SharedAccessSignature={azure.sas}\r\n"
    for env in [
        {"AZURE_STORAGE_SAS_TOKEN": f"?{azure.sas}"},
        {"AZURE_STORAGE_BEARER_TOKEN": "good"},
        {"AZURE_STORAGE_CONNECTION_STRING": connection, "AZURE_STORAGE_SERVICE_ENDPOINT": ""},
    ]:
        assert samples("az://b/p-*.tar", env=env) == samples(photos)


@pytest.mark.parametrize(
    "env, words, status",
    [
        ({}, "AZURE_STORAGE_SAS_TOKEN", 1),
        ({"AZURE_STORAGE_SAS_TOKEN": "sv=1&sig=hunter2"}, "has not expired", 1),
        ({"AZURE_STORAGE_KEY": "hunter2"}, "account keys are not supported", 1),
        ({"AZURE_STORAGE_SERVICE_ENDPOINT": ""}, "AZURE_STORAGE_ACCOUNT", 2),
    ],
)
def test_a_refusal_names_its_remedy(azure, env, words, status):
    message = run("ls", "az://b/p-0.tar", env=env, status=status).err
    assert words in message and "hunter2" not in message


@pytest.mark.parametrize("size", [0, 11_000_000])
def test_a_blob_is_written_whole_or_in_blocks(azure, size):
    data = random.Random(0).randbytes(size)
    env = {"AZURE_STORAGE_SAS_TOKEN": azure.sas, "SHARDFEED_UPLOAD_PART_SIZE": "5M"}
    how = dict(program=BUILD / "examples/copy", env=env)
    run(write("in", data), "az://b/d/out", "step=7", **how)
    assert Path("b/d/out").read_bytes() == data and azure.metadata == {"x-ms-meta-step": "7"}
    assert len(azure.blocks) == (3 if size else 0)
    assert "`overwrite`" in run("in", "az://b/d/out", status=1, **how).err
    assert "on Azure" in run("in", "az://b/other", "a-b=1", status=1, **how).err


@pytest.mark.parametrize("plan", ["auto", "none"])
def test_a_manifests_sas_reaches_its_shards_and_may_change_between_runs(
    server, azure, photos, plan
):
    def source():
        return [f"{server.url}/b/m.json?{azure.sas}", "--plan", plan, "--cache-dir", "cache"]

    everything = keys(index(photos, "b/m.json"), "--plan", plan)
    first = run("ls", "--json", *source(), "--limit", 9, "--save-state", "state")
    assert "sig=" not in first.out + Path("state").read_text()
    azure.signature = "second"
    assert keys(*source(), "--load-state", "state") == everything[9:]
    keys(*source())
    azure.signature = "the third"
    assert counters(*source())["requests"] == 1, "only the manifest"


def test_a_sas_stays_on_its_host_and_out_of_an_entrys_name(server, azure, new_server):
    other = new_server()
    write("b/s.yaml", f"datasets: [{{shards: ['$SPEC_DIR/p-0.tar', '{other.url}/b/p-1.tar']}}]")
    assert len(keys(f"{server.url}/b/s.yaml?{azure.sas}", "--cache-dir", "cache")) == 100
    assert [request.path for request in other.log] == ["/b/p-1.tar"]
    azure.signature = "second"
    assert counters(f"{server.url}/b/p-0.tar?{azure.sas}", "--cache-dir", "cache")["requests"] == 0


def test_a_public_container_beside_the_manifests_needs_no_sas(server, azure):
    def behave(request):
        if request.name.startswith("b/"):
            return azure.answer(request)
        return request.reply(403) if request.query else request.serve()

    server.behave = behave
    write("b/s.yaml", f"datasets: [{{shards: '{server.url}/{make_tar('open/a.tar', ['a.x'])}'}}]")
    assert keys(f"{server.url}/b/s.yaml?{azure.sas}") == ["a"]


def test_a_spec_with_options_passes_its_sas_on(server, azure, photos):
    write("b/s.yaml", "options: {batch-size: 2}\ndatasets: [{shards: $SPEC_DIR/p-0.tar}]")
    assert len(keys(f"{server.url}/b/s.yaml?{azure.sas}")) == 50
