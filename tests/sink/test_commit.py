"""Failures at every step, a bad network, second writers, and what a commit must not touch."""

import itertools
import json
import os
import shutil
import subprocess
import sys
import threading
import time
import uuid

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hubspark.errors import HubsparkError, OutputError, TransferError
from hubspark.hub.bucket_store import BucketStore
from hubspark.hub.dataset_store import DatasetStore
from hubspark.hub.folder_store import FolderStore
from hubspark.hub.listing import pin, walk
from hubspark.hub.location import Location
from hubspark.hub.store import this_machine
from hubspark.sink.output import Output
from hubspark.sink.write import check
from hubspark.source.selection import Entry, Selection

BY_KIND = {"partition_by": ("kind",)}


def changes(job, mode):
    """Give the job new work of the kind that a mode is for."""
    job.add("new", [100, 101, 102])
    if mode != "append":
        job.add("f000", [200, 201])


def kill_at(monkeypatch, number, job):
    """Stop every store for good, just before the n-th change that any of them would make."""
    counter = itertools.count()

    def deadly(method):
        def wrapper(*arguments):
            if next(counter) >= number:
                raise job.Killed
            return method(*arguments)

        return wrapper

    for name in ("_publish", "_replace", "_delete"):
        monkeypatch.setattr(FolderStore, name, deadly(getattr(FolderStore, name)))
    monkeypatch.setattr("hubspark.hub.bucket_store.BATCH_OPERATIONS", 2)
    monkeypatch.setattr(BucketStore, "_failures", deadly(BucketStore._failures))
    monkeypatch.setattr(DatasetStore, "_commit", deadly(DatasetStore._commit))


@pytest.mark.parametrize("mode", [None, "overwrite", "append"])
def test_a_kill_at_any_step_leaves_the_old_output_or_the_new(new_job, place, mode, monkeypatch):
    monkeypatch.setattr("hubspark.sink.pending.Writer.known_dead", lambda self: True)
    seen = set()
    for step in itertools.count():
        job = new_job().fill(2)
        job.write(place, mode="overwrite", **BY_KIND)
        old = job.ids
        changes(job, mode)
        with monkeypatch.context() as patch:
            kill_at(patch, step, job)
            try:
                job.write(place, mode=mode, **BY_KIND)
                break
            except job.Killed:
                pass
        assert place.ids() in (old, job.ids)
        seen.add(place.ids() == old)
        assert job.write(place, mode=mode, **BY_KIND).rows == len(job.ids)
        place.assert_exactly(job.ids)
        assert f"| {len(job.ids)} |" in (place.folder / "README.md").read_text()
    assert seen == ({True} if "datasets" in str(place) else {True, False})


@pytest.mark.parametrize("after", [False, True], ids=["refused", "reply lost"])
def test_a_failure_of_any_batch_is_an_error_only_if_nothing_changed(
    hub, new_job, bucket, after, quick_retries
):
    for nth in itertools.count(1):
        hub.network()
        new_job().fill(2).write(bucket, mode="overwrite", **BY_KIND)
        hub.network()
        hub.fail("POST .*/batch", nth=nth, times=9, after=after)
        nameless = new_job(name="", version=None).add("x", [50, 51, 52])
        try:
            nameless.write(bucket, mode="append", **BY_KIND)
        except TransferError:
            assert bucket.ids() == list(range(10))
        else:
            assert bucket.ids() == [*range(10), 50, 51, 52]
            if not hub.stats()["faults"]:
                break
    assert nth > 5


def test_a_batch_that_half_fails_deletes_nothing(hub, new_job, bucket, quick_retries):
    new_job().fill(2).write(bucket)
    with pytest.raises(TransferError, match="internal error"):
        new_job().add("x", [50]).write(
            bucket, mode="overwrite", meanwhile=lambda: hub.network(batch_failure_rate=1)
        )
    assert bucket.ids() == list(range(10))


def test_a_commit_whose_reply_is_lost_lands_once(hub, new_job, dataset, quick_retries):
    new_job().fill(1).write(dataset)
    hub.fail("POST .*/commit/", after=True)
    new_job(name="", version=None).add("x", [50]).write(dataset, mode="append")
    dataset.assert_exactly([*range(5), 50])


def test_an_upload_that_keeps_failing_is_a_short_error(hub, job, bucket, monkeypatch):
    from hubspark.hub import xet

    monkeypatch.setitem(xet._SETTINGS, "client.retry_max_duration", "1ms")
    monkeypatch.setattr(xet, "_session", xet._session.__wrapped__)
    hub.fail("POST /cas/.*xorbs", times=5)
    job.fill(1).write(bucket)
    hub.fail("POST /cas/", times=None)
    with pytest.raises(TransferError, match="An upload kept failing"):
        job.fill(1, start=1).write(bucket)
    hub.network()
    bucket.assert_exactly(range(5))


def test_a_dataset_takes_many_files_in_several_commits(new_job, dataset, monkeypatch):
    for module in ("hub.dataset_store", "sink.attempt"):
        monkeypatch.setattr(f"hubspark.{module}.COMMIT_FILES", 8)
    monkeypatch.setattr("hubspark.hub.dataset_store.GIT_BYTES", 1000)
    job = new_job().fill(2, rows=10)
    for _ in range(2):
        assert job.write(dataset, partition_by=("id",), mode="overwrite").files == 20
    dataset.assert_exactly(range(20))


def test_exact_rows_on_a_bad_network(hub, job, bucket, monkeypatch):
    monkeypatch.setattr("hubspark.hub.retries.FIRST_PAUSE_S", 0.01)
    monkeypatch.setattr("hubspark.sink.nearby.MOST_BYTES", 0)
    faults = {"error_rate": 0.05, "api_error_rate": 0.05, "cut_rate": 0.05}
    hub.network(**faults, batch_failure_rate=0.05, url_lifetime_s=3, api_limit=15, window_s=1)
    job.fill(24).die(bucket, after=10, **BY_KIND)
    job.write(bucket, **BY_KIND)
    changes(job, None)
    job.write(bucket, **BY_KIND)
    stats = hub.stats()
    assert stats["faults"] > 5
    assert stats["rate_limited"]
    assert not stats["tokens_sent_to_cdn"]
    bucket.assert_exactly(job.ids)


def test_a_lagging_listing_loses_and_doubles_nothing(hub, job, bucket):
    hub.network(listing_lag_s=600)
    job.fill(3).die(bucket, after=2, **BY_KIND)
    assert job.write(bucket, **BY_KIND).action == "resumed"
    for mode in ("append", None, "overwrite"):
        changes(job, mode) if mode != "append" else job.add("late", [70])
        job.write(bucket, mode=mode, **BY_KIND)
        bucket.assert_exactly(job.ids)


@pytest.mark.parametrize("mode", [None, "append"])
def test_an_old_record_is_not_built_upon(job, folder, mode):
    record = folder.folder / "_hubspark/record.json"
    job.fill(1).write(folder)
    old = record.read_bytes()
    job.fill(1, start=1).write(folder)
    record.write_bytes(old)
    before = folder.names()
    with pytest.raises(OutputError, match="newer than the output's record"):
        job.write(folder, mode=mode)
    assert folder.names() == before


@pytest.mark.parametrize("disk", ["free", "full"])
def test_api_calls_do_not_grow_with_tasks(hub, job, bucket, monkeypatch, tmp_path, disk):
    monkeypatch.setattr("hubspark.sink.nearby.LEAST_FREE_BYTES", 0 if disk == "free" else 1 << 60)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    (tmp_path / f"hubspark-staged-{this_machine()}-{2**22 + 1}-of-a-killed-run").mkdir()
    monkeypatch.setattr("hubspark.source.splits.WANTED_SPLITS", 1000)
    monkeypatch.setattr(BucketStore, "checkpoint_seconds", 600)
    monkeypatch.setattr(BucketStore, "heartbeat_seconds", 600)
    assert job.fill(60).write(bucket, **BY_KIND).files == 3
    stats = hub.stats()
    assert stats["api_requests"] <= 20
    assert stats["resolver_requests"] == (60 if disk == "full" else 0)
    assert not list(tmp_path.glob("hubspark-*"))


def test_uploads_ignore_the_clients_xet_switch_and_print_nothing(job, bucket, monkeypatch, capfd):
    monkeypatch.setenv("HF_HUB_DISABLE_XET", "1")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_XET", True)
    assert job.fill(2).write(bucket).rows == 10
    assert capfd.readouterr() == ("", "")


def test_an_expired_upload_ticket_is_renewed_once(hub, job, bucket, monkeypatch):
    from hubspark.hub.xet import Ticket

    prepare = BucketStore.prepare

    def prepare_long_ago(self, *arguments):
        prepare(self, *arguments)
        self._ticket = Ticket(self._ticket.endpoint, "old", int(time.time()))

    monkeypatch.setattr(BucketStore, "prepare", prepare_long_ago)
    monkeypatch.setattr("hubspark.hub.remote_store._renewed", {})
    job.fill(8).write(bucket)
    assert sum("xet-write-token" in request for request in hub.requests()) <= 3


@pytest.fixture
def quick_beats(monkeypatch):
    for store in (FolderStore, BucketStore):
        monkeypatch.setattr(store, "heartbeat_seconds", 0.25)
        monkeypatch.setattr(store, "checkpoint_seconds", 0.05)


def wait_for(file):
    while not file.exists():
        time.sleep(0.01)


@pytest.mark.parametrize("kind", ["folder", "bucket"])
def test_a_second_writer_is_refused(request, new_job, kind, quick_beats, monkeypatch):
    monkeypatch.setattr("hubspark.sink.lease.SILENT_BEATS", 100)
    place = request.getfixturevalue(kind)

    def second():
        wait_for(place.folder / "_hubspark/writer.json")
        with pytest.raises(OutputError, match="Another run is writing"):
            new_job().add("x", [50]).write(place, mode="overwrite")

    new_job().fill(2).write(place, meanwhile=second)
    place.assert_exactly(range(10))


def test_of_two_writers_that_miss_each_other_only_one_commits(new_job, place, monkeypatch):
    monkeypatch.setattr("hubspark.sink.pending.Writer.known_dead", lambda self: True)

    def second():
        if "datasets" not in str(place):
            wait_for(place.folder / "_hubspark/writer.json")
        new_job(name="second").add("x", [50]).write(place, mode="overwrite")

    with pytest.raises(HubsparkError):
        new_job().fill(1).write(place, meanwhile=second)
    assert place.ids() == [50]
    assert len(place.names("**/*.parquet")) == 1


@pytest.mark.parametrize("where", ["here", "elsewhere", "long ago"])
def test_a_dead_writer_blocks_no_one(job, folder, where, quick_beats):
    job.fill(3).die(folder, after=2)
    file = folder.folder / "_hubspark/writer.json"
    with subprocess.Popen([sys.executable, "-S", "-c", ""]) as ended:
        pass
    writer = json.loads(file.read_text()) | {"ended": False, "process": ended.pid}
    writer |= {} if where == "here" else {"machine": "another", "process": os.getpid()}
    writer |= {"beat": 0} if where == "long ago" else {}
    file.write_text(json.dumps(writer))
    assert job.write(folder).action == "resumed"
    assert ("Waiting" in job.said[0]) == (where == "elsewhere")


def test_finished_work_is_saved_while_the_run_goes_on(job, bucket, quick_beats):
    pending = bucket.folder / "_hubspark/pending.json"

    def wait_for_both():
        wait_for(pending)
        while len(json.loads(pending.read_text())["units"]) < 2:
            time.sleep(0.01)
        assert bucket.record is None

    job.fill(2).write(bucket, meanwhile=wait_for_both)
    assert not any(thread.name == "hubspark-lease" for thread in threading.enumerate())


def test_overwrite_changes_only_the_data_of_its_own_folder(hub, new_job):
    rows = pa.table({"id": [1]})
    others = {"out2/b.parquet": rows, "out.json": "{}", "out/notes.txt": "mine"}
    others |= {"out/data/notes.txt": "mine", "out/old/c.parquet": rows}
    hub.add_bucket("me/work", others | {"out/data/deep/a.parquet": rows})
    new_job().fill(1).write("hf://buckets/me/work/out/data/inner")
    job = new_job().add("x", [50])
    with pytest.raises(OutputError, match="did not write"):
        job.write("hf://buckets/me/work/out")
    job.write("hf://buckets/me/work/out", mode="overwrite")
    top = hub.folder("hf://buckets/me/work")
    assert all((top / name).exists() for name in others)
    assert not (top / "out/data/deep").exists()
    assert len(list((top / "out/data/inner/data").iterdir())) == 1
    assert "no part of the output" in job.said[-1]


def test_overwrite_follows_no_link_out_of_the_destination(job, folder, tmp_path):
    (tmp_path / "precious").mkdir()
    pq.write_table(pa.table({"id": [1]}), tmp_path / "precious/a.parquet")
    (folder.folder / "data").mkdir(parents=True)
    (folder.folder / "data/link").symlink_to(tmp_path / "precious")
    job.fill(1).write(folder, mode="overwrite")
    assert (tmp_path / "precious/a.parquet").exists()


def test_a_new_file_under_a_replaced_name_is_not_deleted(job, folder):
    (folder.folder / "data").mkdir(parents=True)
    pq.write_table(pa.table({"id": [1]}), folder.folder / "data/a.parquet")
    job.fill(1).write(folder, mode="overwrite")
    pq.write_table(pa.table({"id": [2, 3]}), folder.folder / "data/a.parquet")
    with pytest.raises(OutputError, match=r"data/a\.parquet"):
        job.write(folder)


def test_append_takes_in_the_files_of_another_program(job, folder):
    pq.write_to_dataset(
        pa.table({"id": [70, 71], "kind": ["a b", None]}), folder.folder / "data", ["kind"]
    )
    with pytest.raises(OutputError, match="partitioned by kind"):
        job.fill(1).write(folder, mode="append")
    assert job.write(folder, mode="append", **BY_KIND).rows == 7
    assert folder.rows()[:2] == [{"id": 71, "kind": None}, {"id": 70, "kind": "a b"}]
    with pytest.raises(OutputError, match="did not write"):
        job.write(folder, **BY_KIND)
    job.write(folder, mode="overwrite")
    folder.assert_exactly(range(5))


@pytest.mark.parametrize("mode", [None, "overwrite", "append"])
def test_a_run_never_writes_over_its_input(hub, job, place, mode):
    job.fill(1).write(place)
    location = Location.parse(str(place)) / "data"
    entries = tuple(map(Entry, walk(pin(location, hub.access).location, hub.access)))
    inputs = {"input": Selection("itself", location, None, entries)}
    with pytest.raises(OutputError, match="never changes its own input"):
        check(Output(str(place), mode=mode), inputs)
    check(Output(str(place), mode=mode, config="other"), inputs)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-9], "damaged"),
        (lambda text: text.replace('"format_version":1', '"format_version":2'), "Upgrade"),
        (lambda text: text.replace('"path":"data/', '"path":"../'), "no path inside"),
    ],
)
def test_a_record_that_cannot_be_trusted_stops_every_mode(job, folder, damage, message):
    job.fill(1).write(folder)
    record = folder.folder / "_hubspark/record.json"
    record.write_text(damage(record.read_text()))
    with pytest.raises(OutputError, match=message):
        job.write(folder, mode="overwrite")


def test_a_mount_without_hard_links(job, folder, monkeypatch):
    def refuse(*_):
        raise PermissionError(1, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    job.fill(3).write(folder, **BY_KIND)
    folder.assert_exactly(range(15))


def test_a_folder_that_the_workers_do_not_share(job, folder, monkeypatch):
    monkeypatch.setattr("hubspark.hub.folder_store.MOUNT_LAG_SECONDS", 0)
    monkeypatch.setattr("hubspark.hub.folder_store.this_machine", lambda: uuid.uuid4().hex)
    with pytest.raises(OutputError, match="every machine mounts"):
        job.fill(2).write(
            folder, meanwhile=lambda: shutil.rmtree(folder.folder / "_hubspark/staging")
        )
