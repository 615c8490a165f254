import datetime
import itertools
import random
import threading
from contextlib import closing
from dataclasses import replace
from decimal import Decimal

import duckdb
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hubspark.errors import DamagedFileError, InputError
from hubspark.formats.base import BATCH_BYTES
from hubspark.formats.conditions import And, Compare, IsNull
from hubspark.formats.parquet import runs
from hubspark.formats.parquet.format import Parquet
from hubspark.formats.schemas import SchemaGrew
from hubspark.hub import retries
from hubspark.hub.listing import pin, walk
from hubspark.hub.location import Location
from hubspark.hub.traffic import traffic
from hubspark.testing.corpus import write_corpus

COLUMNS = ["id", "dump", "score", "token_count", "text"]
WHERE = "int_score >= 4 AND token_count >= 4000 AND language_score >= 0.95"


def at_least(column, value):
    return Compare((column,), ">=", pa.scalar(value))


HEADLINE = And(
    (at_least("int_score", 4), at_least("token_count", 4000), at_least("language_score", 0.95))
)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("corpus"), files=1, rows=20_000)[0]


@pytest.fixture
def publish(hub):
    def publish(files):
        hub.add_dataset("me/docs", files)
        listed = walk(pin(Location.parse("hf://datasets/me/docs"), hub.access).location, hub.access)
        hub.network()
        return listed

    return publish


@pytest.fixture
def remote(publish, corpus):
    return publish({"a.parquet": corpus.read_bytes()})[0]


@pytest.fixture
def schema(corpus):
    return pq.read_schema(corpus)


def by_duckdb(corpus, columns, where):
    return duckdb.sql(f"SELECT {', '.join(columns)} FROM '{corpus}' WHERE {where}").to_arrow_table()


def test_a_selective_filter_fetches_little_more_than_half(hub, remote, corpus, scan, schema):
    rows = traffic.rows
    assert scan(remote, COLUMNS, HEADLINE, schema) == by_duckdb(corpus, COLUMNS, WHERE)
    assert traffic.rows - rows == 20_000
    stats = hub.stats()
    assert stats["bytes_down"] < 0.65 * remote.size
    assert stats["cdn_requests"] <= 2 * 20 + 3
    assert stats["resolver_requests"] == 1


def test_narrow_columns_cost_one_small_request_a_group(hub, remote, corpus, scan, schema):
    columns = ["token_count", "int_score"]
    found = scan(remote, columns, at_least("int_score", 4), schema)
    assert found == by_duckdb(corpus, columns, "int_score >= 4")
    assert hub.stats()["bytes_down"] < 0.01 * remote.size
    assert hub.stats()["cdn_requests"] <= 20 + 2  # the footer takes two


def test_pieces_that_are_read_together_fetch_their_footer_once(hub, remote, request_for, schema):
    whole = request_for(remote, [], schema=schema)
    cuts = [remote.size * part // 8 for part in range(9)]
    pieces = [(remote, replace(whole, start=a, end=b)) for a, b in itertools.pairwise(cuts)]
    assert sum(len(batch) for rows in Parquet().read_each(pieces) for batch in rows) == 20_000
    assert 0 < hub.stats()["cdn_requests"] <= 2


def test_counting_reads_the_footer_only(hub, remote, corpus, request_for, schema):
    def count(condition):
        return sum(map(len, Parquet().read(remote, request_for(remote, [], condition, schema))))

    assert count(None) == 20_000
    assert hub.stats()["cdn_requests"] <= 2
    assert count(HEADLINE) == len(by_duckdb(corpus, ["id"], WHERE))


def test_a_limit_reads_one_group_and_leaves_no_thread_at_work(hub, remote, request_for, schema):
    with closing(Parquet().read(remote, request_for(remote, schema=schema, limit=10))) as batches:
        assert len(next(batches)) >= 10
    for thread in threading.enumerate():
        if thread.name.startswith("hubspark-parquet"):
            thread.join(10)
            assert not thread.is_alive()
    assert hub.stats()["bytes_down"] < remote.size / 15


def test_a_limit_is_only_a_hint(remote, corpus, scan, schema):
    assert scan(remote, COLUMNS, HEADLINE, schema, limit=1) == by_duckdb(corpus, COLUMNS, WHERE)


def test_a_bad_network_changes_no_row(hub, remote, corpus, scan, schema, monkeypatch):
    monkeypatch.setattr(retries, "FIRST_PAUSE_S", 0.001)
    hub.network(error_rate=0.15, cut_rate=0.15)
    assert scan(remote, schema=schema) == pq.read_table(corpus)
    assert scan(remote, COLUMNS, HEADLINE, schema) == by_duckdb(corpus, COLUMNS, WHERE)
    assert hub.stats()["faults"] > 5


@pytest.mark.parametrize("options", [{}, {"use_dictionary": False, "compression": "zstd"}])
def test_a_group_too_large_to_hold_is_streamed(corpus, stored, scan, monkeypatch, options):
    monkeypatch.setattr(runs, "HELD_BYTES", 2 << 20)
    table = pq.read_table(corpus).slice(0, 8000)
    table = table.append_column(
        "nested", pa.StructArray.from_arrays([table["text"].combine_chunks()], ["a"])
    )
    file = stored(table, **options)
    before = traffic.bytes
    assert scan(file, schema=table.schema) == table
    assert traffic.bytes - before < 1.05 * file.size
    on_text = Compare(("text",), "startswith", pa.scalar("e"))
    for condition, where in [(HEADLINE, WHERE), (on_text, "text LIKE 'e%'")]:
        expected = by_duckdb(file.address, ["nested", "text", "id"], where)
        assert scan(file, ["nested", "text", "id"], condition) == expected


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("distinct", [1, 70])
def test_rows_of_a_megabyte_come_in_bounded_batches(stored, request_for, nested, distinct):
    values = [f"{number % distinct:08}" * (1 << 17) for number in range(70)]
    column = pa.array([[value] for value in values] if nested else values)
    file = stored(pa.table({"text": column}), write_batch_size=4)
    done = 0
    for batch in Parquet().read(file, request_for(file)):
        assert batch.nbytes <= BATCH_BYTES
        assert batch[0] == column.slice(done, len(batch))
        done += len(batch)
    assert done == 70


def test_pieces_of_a_file_give_each_row_once(stored, scan):
    table = pa.table({"n": range(5000)})
    file, rng = stored(table, row_group_size=70), random.Random(0)
    cuts = [0, 4, 5, *sorted(rng.sample(range(6, file.size), 12)), None]
    pieces = [scan(file, start=start, end=end) for start, end in itertools.pairwise(cuts)]
    assert pa.concat_tables(pieces) == table
    assert sum(1 for piece in pieces if len(piece)) > 5


def test_small_files_cost_one_request_and_fail_in_their_turn(hub, publish, request_for):
    tables = {
        f"{n:03}.parquet": pa.table({"n": pa.array([n] * (n % 3), "int64")}) for n in range(120)
    }
    files = publish(tables | {"050.parquet": b"PAR1 and no more"})
    request = request_for(None, schema=tables["000.parquet"].schema)
    found = []
    for batches in Parquet().read_each([(file, request) for file in files]):
        try:
            found.append([n for batch in batches for n in batch[0].to_pylist()])
        except DamagedFileError as error:
            found.append(str(error)[:11])
    assert found == ["050.parquet" if n == 50 else [n] * (n % 3) for n in range(120)]
    assert hub.stats()["cdn_requests"] == hub.stats()["resolver_requests"] == 120


@pytest.mark.parametrize("writer", ["pyarrow", "duckdb", "polars"])
def test_many_types_from_several_writers(stored, scan, writer):
    row = {
        "a.b": 1,
        "a": {"b": 2, "c": ["x" * 900, None]},
        "long": "y" * 900,
        "money": Decimal("1.25"),
        "when": datetime.datetime(9999, 1, 1),
        "lists": [[1], [], None],
    }
    table = pa.Table.from_pylist([row, {}, row | {"a.b": 5, "long": "z" * 2000}] * 50)
    file = stored(table)
    if writer == "duckdb":
        duckdb.from_arrow(table).write_parquet(file.address)
    elif writer == "polars":
        polars.from_arrow(table).write_parquet(file.address)
    file = replace(file, size=None)
    assert scan(file).to_pylist() == table.to_pylist()
    assert (
        scan(file, ["a", "long"], at_least("a.b", 2)).to_pylist()
        == [{"a": row["a"], "long": "z" * 2000}] * 50
    )


def test_int96_keeps_dates_beyond_nanoseconds(stored, scan):
    table = pa.table({"when": [datetime.datetime(9999, 12, 31, 3, 4, 5, 6)]})
    assert scan(stored(table, use_deprecated_int96_timestamps=True, store_schema=False)) == table


def test_a_missing_column_is_null_and_a_new_one_grows_the_schema(stored, scan):
    file = stored(pa.table({"n": pa.array([1, 2], pa.int32())}))
    schema = pa.schema({"n": pa.int64(), "note": pa.string()})
    assert scan(file, ["note"], IsNull(("note",)), schema).to_pylist() == [{"note": None}] * 2
    assert scan(file, ["n"], at_least("note", ""), schema).to_pylist() == []
    assert scan(file, ["note"], at_least("n", 2), schema).to_pylist() == [{"note": None}]
    with pytest.raises(SchemaGrew):
        scan(file, schema=pa.schema({"note": pa.string()}))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not Parquet"),
        (b"<html>404</html>", "not Parquet"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"PAR1\xff\xff\xff\x7fPAR1", "cut off"),
        (b"PAR1nonsense\x08\0\0\0PAR1", "damaged"),
        (b"PARE\0\0\0\0PARE", "encrypted"),
    ],
)
def test_what_is_not_parquet_is_named(stored, content, cause):
    with pytest.raises(InputError, match=rf"0\.parquet.*{cause}"):
        Parquet().inspect(stored(content))


def test_a_damaged_footer_never_loses_rows_quietly(stored, scan):
    table = pa.table({"n": range(90), "text": [f"{n:600}" for n in range(90)]})
    with open(stored(table, row_group_size=30, store_schema=False).address, "rb") as source:
        intact = source.read()
    rng, footer = random.Random(0), int.from_bytes(intact[-8:-4], "little") + 8
    refused = 0
    for _ in range(300):
        at = len(intact) - 1 - rng.randrange(footer)
        try:
            assert len(scan(stored(intact[:at] + rng.randbytes(1) + intact[at + 1 :]))) == 90
        except InputError:
            refused += 1
    assert refused > 10
