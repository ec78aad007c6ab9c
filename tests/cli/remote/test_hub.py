"""The Hugging Face Hub, against a stand-in."""

import hashlib
from pathlib import Path

import pytest
from kit import index, keys, make_tar, samples, shards
from stand_ins import Hub

REPOSITORY = "hf://datasets/o/n"


@pytest.fixture
def hub(server, new_server, photos):
    return Hub(server, new_server())


@pytest.mark.parametrize("form", [REPOSITORY, "{url}/datasets/o/n/resolve/main"])
def test_a_streamed_shard_is_resolved_once(server, hub, photos, form):
    source = form.format(url=server.url) + "/p-{0..2}.tar"
    assert samples(source, "--part-size", "200K") == samples(photos)
    assert len(hub.resolves) == 3 and len(hub.cdn.log) > 20


def test_all_spans_of_a_shard_share_its_link(hub, photos):
    options = ["--shuffle", "global", "--threads", 2]
    expected = samples(index(photos, "b/m.json"), *options)
    assert samples(f"{REPOSITORY}/m.json", *options) == expected
    assert len(hub.resolves) == 3 and len(hub.cdn.log) >= 150


def test_an_expired_link_is_replaced_once(hub, photos):
    def behave(request):
        hub.generation = int(len(hub.cdn.log) > 40 and len(hub.resolves) >= 3)
        hub.answer_link(request)

    hub.cdn.behave = behave
    options = ["--shuffle", "global", "--threads", 2]
    expected = samples(index(photos, "b/m.json"), *options)
    assert samples(f"{REPOSITORY}/m.json", *options) == expected
    assert len(hub.resolves) == 6


@pytest.mark.parametrize("shuffle", ["none", "global"])
def test_a_mirror_of_the_hub_may_serve_shards_itself(server, photos, shuffle):
    server.behave = lambda request: request.serve("b/" + request.name.rpartition("/")[2])
    options = ["--shuffle", shuffle, "--part-size", "200K"]
    expected = samples(index(photos, "b/m.json"), *options)
    assert samples(f"{REPOSITORY}/m.json", *options) == expected
    assert sum(not request.headers["Range"] for request in server.log) <= 1 + 3 + 3


@pytest.mark.parametrize(
    "start, listing",
    [
        (REPOSITORY, "/api/datasets/o/n/tree/main/d%2Fe%20f?recursive=false"),
        ("hf://o/n", "/api/models/o/n/tree/main/d%2Fe%20f?recursive=false"),
        ("hf://buckets/o/n", "/api/buckets/o/n/tree/d%2Fe%20f%2Fx?recursive=false"),
    ],
)
def test_wildcards_go_through_every_page(server, hub, start, listing):
    make_tar("b/d/e f/x.tar", ["deep.x"])
    assert shards(f"{start}/*.tar") == [f"{start}/p-{i}.tar" for i in range(3)]
    server.log.clear()
    assert keys(f"{start}/d/e f/x*.tar") == ["deep"] and server.log[0].path == listing


def test_a_cache_entry_keeps_the_name_that_release_0_1_gave_it(server, hub):
    keys(f"{REPOSITORY}/p-0.tar", "--cache-dir", "cache", env={"HUGGING_FACE_HUB_TOKEN": "old"})
    text = f"shard //{server.url}/datasets/o/n/resolve/main/p-0.tar"
    assert list(Path("cache").glob(f"*/*-{hashlib.sha256(text.encode()).hexdigest()}.whole"))
    assert server.log[0].headers["Authorization"] == "Bearer old"
