"""Tasks that hold several splits, and functions that are called without the JVM."""

import datetime
import random

import duckdb
import pyarrow as pa
import pytest
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

import hubspark
from hubspark import job
from hubspark.errors import JobError
from hubspark.hub.files import File
from hubspark.source import splits
from hubspark.source.input import Input
from hubspark.source.reader import Narrowing
from hubspark.source.scan import Scan
from hubspark.source.selection import Entry

OUT = "hf://buckets/me/work/out"
ROWS = 120


@pytest.fixture
def numbers(hub, monkeypatch):
    """me/n has twelve files, each a split."""
    monkeypatch.setattr(splits, "SMALLEST_SPLIT", 1)
    files = {
        f"{at:03}.parquet": pa.table({"n": range(at, at + 10), "a.b": ["x"] * 10})
        for at in range(0, ROWS, 10)
    }
    hub.add_dataset("me/n", files)

    def run(function, **flags):
        summary = hub.run(function, input="me/n", output=OUT, mode="overwrite", **flags)
        return summary, hub.read(OUT)

    return run


def with_function(function, schema="n long", before=lambda rows: rows.select("n")):
    @job
    def apply(rows: DataFrame) -> DataFrame:
        return before(rows).mapInArrow(function, schema)

    return apply


@pytest.mark.parametrize("seed", range(50))
def test_every_split_is_dealt_once_and_no_hand_is_too_large(seed):
    rng = random.Random(seed)
    size, slots = rng.choice([1, 1 << 20, 1 << 30, 5 << 30]), rng.randint(1, 50)
    split = (splits.Piece(Entry(File("a", size, "", "/a"))),)
    count = rng.randrange(300)
    hands = splits.deal(splits.hand_sizes([split] * count, slots, 1))
    assert sorted(number for hand in hands for number in hand) == list(range(count))
    assert len(hands) >= min(count, slots)
    assert all(hands)
    assert all(len(hand) == 1 or len(hand) * size <= splits.LARGE_SPLIT for hand in hands)


@pytest.mark.parametrize("count", [30, 48, 120])
def test_tasks_that_begin_together_end_apart(count):
    split = (splits.Piece(Entry(File("a", 1 << 20, "", "/a"))),)
    sizes = splits.hand_sizes([split] * count, 3, 1)
    assert len(set(sizes[:3])) == 3
    assert [sum(sizes[slot::3]) for slot in range(3)] == [count // 3] * 3


def test_splits_that_share_a_task_keep_their_order_and_their_own_files(hub, numbers):
    summary, table = numbers("filter", where="n >= 15")
    assert table["n"].to_pylist() == list(range(15, ROWS))
    assert summary["rows_in"] == ROWS

    hub.add_dataset("me/n", {"030.parquet": pa.table({"n": [1000], "a.b": ["y"]})})
    summary = hub.run("filter", input="me/n", output=OUT, where="n >= 15")
    assert summary["rows_in"] == 1
    assert sorted(hub.read(OUT)["n"].to_pylist()) == [*range(15, 30), *range(40, ROWS), 1000]


def test_an_aggregate_pools_splits_unless_it_looks_at_partitions(spark_session, numbers):
    frame = hubspark.read(spark_session, "me/n")
    totals = hubspark.push_down(frame.where("n % 2 = 0").agg(F.sum("n"), F.count("*")))
    expected = duckdb.sql(f"SELECT sum(n), count(*) FROM range({ROWS}) t(n) WHERE n % 2 = 0")
    assert list(map(tuple, totals.collect())) == expected.fetchall()
    assert "splits=12" not in totals._jdf.queryExecution().executedPlan().toString()

    in_order = hubspark.push_down(frame.agg(F.collect_list("n"))).first()[0]
    assert in_order == list(range(ROWS))

    for grouped in (
        frame.groupBy(F.spark_partition_id()),
        frame.select(F.spark_partition_id().alias("part"), "n").where("n >= 0").groupBy("part"),
    ):
        firsts = hubspark.push_down(grouped.agg(F.min("n"))).collect()
        assert sorted(map(tuple, firsts)) == [(part, part * 10) for part in range(12)]


@pytest.mark.parametrize("where", ["true", "n % 1000 >= 0"])
def test_a_last_function_gets_what_spark_would_give_it(hub, spark_session, where):
    when = datetime.datetime(2020, 1, 2, tzinfo=datetime.timezone.utc)
    row = {"n": 1, "at": when, "tags": ["a", None], "meta": {"size": 1.5}, "raw": b"x"}
    hub.add_dataset("me/kinds", [row] * 25_000)

    def describe(batches):
        for batch in batches:
            types = str([(field.name, field.type) for field in batch.schema])
            plain = len(batch) <= 10_000 and not any(column.offset for column in batch.columns)
            yield pa.record_batch({"seen": [f"{types} {plain} {batch[1][0]}"] * len(batch)})

    def renamed(rows):
        return rows.where(where).withColumnRenamed("raw", "content")

    function = with_function(describe, "seen string", renamed)
    hub.run(function, input="me/kinds", output=OUT)
    by_spark = function(hubspark.read(spark_session, "me/kinds")).toArrow()
    assert hub.read(OUT).to_pylist() == by_spark.to_pylist()


def test_a_split_that_is_not_read_to_its_end_leaves_nothing_to_the_next(numbers):
    scan = Scan.open(Input("me/n"))
    in_pairs = [one + other for one, other in zip(scan.splits[::2], scan.splits[1::2], strict=True)]
    each = scan.reader(Narrowing(("n",))).read_each(in_pairs)
    assert [next(batches)["n"][0].as_py() for batches in each] == list(range(0, ROWS, 20))


def test_a_function_keeps_the_values_that_it_had_when_the_job_used_it(numbers):
    @job
    def shifted(rows: DataFrame) -> DataFrame:
        step, counter = [1], hubspark.counter("seen")

        @hubspark.row_by_row
        def shift(batches):
            for batch in batches:
                counter.add("rows", len(batch))
                yield pa.record_batch({"n": [n + step[0] for n in batch["n"].to_pylist()]})

        result = rows.select("n").mapInArrow(shift, "n long")
        step[0] = 1000
        return result

    summary, table = numbers(shifted)
    assert table["n"].to_pylist() == list(range(1, ROWS + 1))
    assert summary["counts"] == {"seen": {"rows": ROWS}}


def test_a_function_sees_each_split_as_a_partition(numbers):
    def firsts(batches):
        part = TaskContext.get().partitionId()
        yield pa.record_batch({"n": [next(batches)["n"][0].as_py()], "part": [part]})

    _, table = numbers(with_function(firsts, "n long, part long"))
    assert table.to_pylist() == [{"n": part * 10, "part": part} for part in range(12)]


def test_a_function_may_use_a_broadcast(spark_session, numbers):
    limit = spark_session.sparkContext.broadcast(3)

    def first_few(batches):
        return (batch.slice(0, limit.value) for batch in batches)

    assert len(numbers(with_function(hubspark.row_by_row(first_few)))[1]) == 36


@pytest.mark.parametrize(
    ("yielded", "message"),
    [
        (pa.record_batch({"m": [1], "n": [2]}), "yields struct<m:bigint,n:bigint> and declares"),
        (pa.record_batch({"n": [1.5], "m": [2]}), "yields struct<n:double"),
        ({"n": 1}, "RecordBatch, not dict"),
    ],
)
def test_a_function_that_breaks_its_declaration_fails(numbers, yielded, message):
    with pytest.raises(JobError, match=message):
        numbers(with_function(lambda batches: iter([yielded]), "n long, m long"))
