import os
import random
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import replace

import pytest

from hubspark.errors import InputError, TransferError
from hubspark.hub import remote, retries
from hubspark.hub.download import open_file, read_all, sign
from hubspark.hub.files import File
from hubspark.hub.listing import pin, walk
from hubspark.hub.location import Location
from hubspark.hub.traffic import traffic

CONTENT = random.Random(0).randbytes(3_000_000)


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(retries, "FIRST_PAUSE_S", 0.001)
    remote._signed_urls.clear()


@pytest.fixture
def add(hub, tmp_path):
    def add(kind, content=CONTENT, name="a b%20#ü.bin", **options):
        if kind == "url":
            return File(name, None, "", hub.add_url(name, content), hub.access)
        if kind == "local":
            (tmp_path / name).write_bytes(content)
            place = str(tmp_path)
        else:
            getattr(hub, f"add_{kind}")("me/data", {name: content}, **options)
            place = f"hf://{kind}s/me/data"
        [file] = walk(pin(Location.parse(place), hub.access).location, hub.access)
        hub.network()
        return file

    return add


def read_random_ranges(reader, count=30):
    rng = random.Random(1)
    spans = [sorted(rng.sample(range(len(CONTENT) + 1), 2)) for _ in range(count)]
    with ThreadPoolExecutor(8) as pool:
        for (start, end), found in zip(
            spans, pool.map(lambda s: reader.read(*s), spans), strict=True
        ):
            assert bytes(found) == CONTENT[start:end]


@pytest.mark.parametrize("kind", ["dataset", "bucket", "url", "local"])
def test_ranges_and_streams_are_exact(hub, add, kind):
    file = add(kind)
    with open_file(file) as reader:
        assert reader.size() == len(CONTENT)
        read_random_ranges(reader)
        for start in (0, 1_234_567, len(CONTENT)):
            with reader.stream(start) as stream:
                assert stream.read() == CONTENT[start:]
    before = traffic.bytes
    assert read_all(file) == CONTENT
    assert traffic.bytes - before == len(CONTENT)
    assert hub.stats()["resolver_requests"] == (kind in ("dataset", "bucket"))
    assert not hub.stats()["tokens_sent_to_cdn"]


@pytest.mark.parametrize("kind", ["dataset", "bucket", "url", "local"])
def test_an_empty_file(add, kind):
    assert read_all(add(kind, b"")) == b""


def test_a_signed_file_needs_no_resolve(hub, add):
    signed = sign(add("dataset", private=True))
    remote._signed_urls.clear()
    hub.network()
    assert read_all(signed) == CONTENT
    assert not hub.stats()["resolver_requests"]
    assert signed.signed_url not in repr(signed)


@pytest.mark.parametrize("git_files", ["redirect", "direct"])
def test_a_small_git_file_is_fetched_once(hub, add, git_files):
    file = add("dataset", b"0123456789", "notes.txt", private=True)
    hub.network(git_files=git_files)
    with open_file(file) as reader:
        assert [bytes(reader.read(at, at + 2)) for at in (8, 0)] == [b"89", b"01"]
        assert reader.stream(5).read() == b"56789"
    assert hub.stats()["resolver_requests"] == 1
    assert read_all(sign(file)) == b"0123456789"


@pytest.mark.parametrize("kind", ["dataset", "url"])
def test_errors_cuts_and_stalls_are_survived(hub, add, kind, monkeypatch):
    monkeypatch.setenv("HF_HUB_DOWNLOAD_TIMEOUT", "0.5")
    file = add(kind)
    hub.network(error_rate=0.1, api_error_rate=0.3, cut_rate=0.3, stall_rate=0.05, stall_s=2)
    with open_file(file) as reader:
        read_random_ranges(reader)
        assert reader.stream().read() == CONTENT
    assert hub.stats()["faults"] > 5


@pytest.mark.parametrize("kind", ["dataset", "url"])
def test_a_cut_body_goes_on_from_the_cut(hub, add, kind):
    file = add(kind)
    hub.network(cut_rate=0.9)
    assert read_all(file) == CONTENT
    assert hub.stats()["faults"]
    assert hub.stats()["bytes_down"] == len(CONTENT)


def test_an_expired_url_is_renewed_once_for_all_threads(hub, add):
    file = add("dataset")
    hub.network(url_lifetime_s=-10)
    expired = sign(file)
    hub.network()
    with open_file(expired) as reader:
        read_random_ranges(reader)
    assert hub.stats()["resolver_requests"] == 1


def test_a_rate_limit_is_waited_out(hub, add):
    file = add("dataset")
    hub.network(resolver_limit=1, window_s=1)
    assert read_all(replace(file, path="again")) == read_all(file) == CONTENT
    assert hub.stats()["rate_limited"] <= 1


def test_retries_are_bounded_and_the_error_hides_the_url(hub, add):
    file = add("dataset", b"x", "a.bin")
    hub.network(error_rate=1)
    with pytest.raises(TransferError, match=r"a\.bin.*503") as raised:
        read_all(file)
    assert "Expires" not in str(raised.value)
    assert hub.stats()["cdn_requests"] == retries.ATTEMPTS


def test_a_spent_allowance_stops_at_once(hub, add):
    file = add("dataset")
    hub.fail("/resolve/", status=402, times=None)
    with pytest.raises(TransferError, match="allowance"):
        read_all(file)
    assert hub.stats()["resolver_requests"] == 1


def test_a_gated_or_missing_file_is_named(add):
    file = add("dataset", name="a.bin", gated=True)
    with pytest.raises(InputError, match=r"a\.bin.*gated"):
        read_all(file)
    with pytest.raises(InputError, match="not there"):
        read_all(replace(add("bucket", name="a.bin"), address=file.address.replace("me/", "no/")))


@pytest.mark.parametrize("kind", ["bucket", "local"])
def test_a_file_replaced_after_the_listing_is_refused(add, kind):
    file = add(kind)
    replaced = add(kind, CONTENT[::-1])
    if kind == "local":
        os.utime(replaced.address, (1, 1))
    with pytest.raises(InputError, match="changed after it was listed"):
        read_all(file)


def test_a_local_file_rewritten_while_open_is_refused(add):
    file = add("local")
    with open_file(file) as reader:
        reader.read(0, 10)
        os.utime(add("local", CONTENT[::-1]).address, (1, 1))
        with pytest.raises(InputError, match="changed"):
            reader.read(10, 20)


def test_a_renewed_url_never_leads_to_newer_content(hub, add):
    file = add("bucket")
    hub.network(url_lifetime_s=-10)
    expired = sign(file)
    add("bucket", CONTENT[::-1])
    with pytest.raises(InputError, match="changed"):
        read_all(expired)


def test_a_file_that_was_not_listed_is_resolved_afresh(add):
    file = replace(add("bucket", b"old"), size=None, content_hash="")
    assert read_all(file) == b"old"
    add("bucket", b"new")
    assert read_all(file) == b"new"


def test_a_malformed_token_is_not_quoted(hub, add):
    file = replace(add("bucket", b"x"), access=replace(hub.access, token="secret\nmore"))
    with pytest.raises(InputError, match="token is not valid") as raised:
        read_all(file)
    assert "secret" not in str(raised.value)


def test_closing_ends_a_stalled_download(hub, add):
    file = sign(add("dataset"))
    hub.network(stall_rate=1)
    with open_file(file) as reader:
        threading.Timer(0.2, reader.close).start()
        with pytest.raises(CancelledError):
            reader.read(0, len(CONTENT))


def test_a_stream_reads_little_ahead(hub, add):
    with open_file(add("dataset")) as reader, reader.stream() as stream:
        assert stream.read(100) == CONTENT[:100]
    assert hub.stats()["bytes_down"] <= 1 << 20
