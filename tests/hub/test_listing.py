from dataclasses import replace

import pytest

from hubspark.errors import InputError, OutputError, TransferError
from hubspark.hub import calls, listing, retries
from hubspark.hub.listing import children, find_files, pin, walk
from hubspark.hub.location import Location

FILES = {"out/a": b"1", "out/k=a%2Fb #?/größe": b"22", "out2/b": b"3", "out.json": b"4"}


def listed(location, hub):
    return walk(pin(location, hub.access).location, hub.access)


@pytest.fixture(params=["dataset", "bucket", "local"])
def top(request, hub):
    hub.add_dataset("me/x", FILES)
    hub.add_bucket("me/x", FILES)
    if request.param == "local":
        return Location.parse(str(hub.folder("hf://buckets/me/x")))
    return Location(request.param, "me/x", "")


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(retries, "FIRST_PAUSE_S", 0.001)


def test_a_folder_is_not_a_prefix(hub, top):
    hub.network(page_size=1)
    files = listed(top / "out", hub)
    assert [(file.path, file.size) for file in files] == [("a", 1), ("k=a%2Fb #?/größe", 2)]
    assert listed(top / "ou", hub) == []
    assert listed(top / "out.json", hub) == []


def test_children_and_look_ups_agree_with_the_listing(hub, top):
    files = listed(top / "out", hub)
    pinned = pin(top / "out", hub.access).location
    assert children(pinned, hub.access) == (files[:1], ["k=a%2Fb #?"])
    asked = [file.path for file in files] + ["absent", "k=a%2Fb #?"]
    assert find_files(pinned, asked, hub.access) == {file.path: file for file in files}


def test_a_changed_file_has_another_hash(hub, top):
    before = listed(top, hub)
    hub.add_dataset("me/x", {"out/a": b"99"})
    hub.add_bucket("me/x", {"out/a": b"99"})
    after = listed(top, hub)
    changed = [
        a.path for a, b in zip(before, after, strict=True) if a.content_hash != b.content_hash
    ]
    assert changed == ["out/a"]


def test_a_dataset_is_pinned_and_says_whether_it_is_restricted(hub):
    commit = hub.add_dataset("me/x", FILES, gated=True, tag="refs/convert/parquet")
    hub.add_dataset("me/x", {"later": b""})
    place = pin(Location.parse("hf://datasets/me/x@refs/convert/parquet"), hub.access)
    files = walk(place.location, hub.access)
    assert (place.commit, place.restricted, len(files)) == (commit, True, 4)
    assert all(f"/resolve/{commit}/" in file.address for file in files)


def test_links_are_followed_but_not_in_circles(hub, tmp_path):
    (tmp_path / "a").write_text("a")
    (tmp_path / "b").symlink_to("a")
    (tmp_path / "again").symlink_to(".")
    here = Location.parse(str(tmp_path))
    assert [file.path for file in listed(here, hub)] == ["a", "b"]
    (tmp_path / "a").unlink()
    with pytest.raises(InputError, match="b is a link"):
        listed(here, hub)


def test_too_many_files_are_refused(hub, top, monkeypatch):
    monkeypatch.setattr(listing, "MOST_FILES", 3)
    with pytest.raises(InputError, match="more than 3 files"):
        listed(top, hub)


def test_only_the_failed_page_is_asked_again(hub, monkeypatch):
    monkeypatch.setitem(calls.TIMEOUTS_S, "read", 1.0)
    hub.add_bucket("me/x", FILES)
    hub.network(page_size=1)
    hub.fail("/tree", nth=2)
    hub.fail("/tree", nth=4, stall_s=60)
    assert len(listed(Location("bucket", "me/x", ""), hub)) == 4
    assert sum("/tree" in line for line in hub.requests()) == 6


def test_retries_are_bounded(hub):
    hub.fail("/api/", times=None)
    with pytest.raises(TransferError, match="Gave up on hf://buckets/me/x: the Hub answered 503"):
        listed(Location("bucket", "me/x", ""), hub)
    assert hub.stats()["api_requests"] == retries.ATTEMPTS


@pytest.mark.parametrize(
    ("name", "token", "words"),
    [
        ("me/x", None, "needs a token"),
        ("me/x", "hf_invalid", "does not accept the token"),
        ("me/x", "hf_readonly", "may not write"),
        ("acme/x", "hf_local", "namespace that is yours"),
    ],
)
def test_a_refused_write_names_its_cause(hub, name, token, words):
    api = replace(hub.access, token=token).api()
    with pytest.raises(OutputError, match=words):
        calls.call(lambda: api.create_bucket(name), Location("bucket", name, ""), writing=True)
