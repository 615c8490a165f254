"""Push-down changes what is fetched, and never the rows."""

import datetime
import random
from decimal import Decimal
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import functions as F

import hubspark
from hubspark.formats.conditions import describe
from hubspark.runner.compute import Computation
from hubspark.runner.results import Returned, new_activity
from hubspark.source.pushdown import Query

NAN = float("nan")
DAY = datetime.datetime(2024, 3, 10, tzinfo=datetime.timezone.utc)
COLUMNS = {
    "i": (pa.int32(), [-3, 0, 1, 2, 7], ["-3", "0", "2", "2.5", "3000000000"]),
    "l": (pa.int64(), [-(2**63), 0, 5, 2**53 + 1], ["0", "5L", "9007199254740993", "5.0D"]),
    "f": (pa.float32(), [0.95, 0.2, -0.0, 0.0, NAN], ["0.95", "0.95F", "0.0F", "float('NaN')"]),
    "d": (pa.float64(), [0.95, -0.0, 1e300, NAN], ["0.95", "0.95F", "0.0D", "double('NaN')"]),
    "m": (pa.decimal128(9, 2), [Decimal("1.10"), Decimal("-7.25")], ["1.1", "1.105", "-7.25", "1"]),
    "s": (
        pa.string(),
        ["", "en", "EN", "größe", "😀", "\uffff"],
        ["''", "'en'", "'größe'", "'😀'"],
    ),
    "b": (pa.bool_(), [True, False], ["true", "false"]),
    "day": (
        pa.date32(),
        [DAY.date(), datetime.date(1999, 1, 1)],
        ["DATE'2024-03-10'", "'2000-01-01'"],
    ),
    "at": (
        pa.timestamp("us", "UTC"),
        [DAY, DAY + datetime.timedelta(microseconds=1)],
        ["TIMESTAMP'2024-03-10 00:00:00Z'", "DATE'2024-03-10'"],
    ),
    "wall": (
        pa.timestamp("us"),
        [datetime.datetime(2024, 3, 10, 2, 30), datetime.datetime(1970, 1, 1)],
        ["TIMESTAMP_NTZ'2024-03-10 02:30:00'", "TIMESTAMP'1970-01-01 00:00:00'"],
    ),
}
LITERALS = {name: literals for name, (_, _, literals) in COLUMNS.items()}
LITERALS |= {"meta.i": LITERALS["i"], "meta.s": LITERALS["s"]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    rng = random.Random(0)
    folder = tmp_path_factory.mktemp("typed")
    for file in range(2):
        # Short runs of one value give row groups whose statistics can rule them out.
        arrays = {
            name: pa.array([v for _ in range(30) for v in [rng.choice([*values, None])] * 3], kind)
            for name, (kind, values, _) in COLUMNS.items()
        }
        absent = pa.array([rng.random() < 0.2 for _ in range(90)])
        meta = pa.StructArray.from_arrays([arrays["i"], arrays["s"]], ["i", "s"], mask=absent)
        table = pa.table({"id": range(file * 90, file * 90 + 90), **arrays, "meta": meta})
        pq.write_table(table, folder / f"{file}.parquet", row_group_size=7)
    return str(folder)


@pytest.fixture
def both(spark_session, folder):
    """The same files through hubspark, and through Spark's own reader with no push-down."""
    spark_session.conf.set("spark.sql.parquet.filterPushdown", "false")
    yield hubspark.read(spark_session, folder), spark_session.read.parquet(folder)
    spark_session.conf.unset("spark.sql.parquet.filterPushdown")


def condition(rng, depth=2):
    if depth and rng.random() < 0.65:
        left, right = condition(rng, depth - 1), condition(rng, depth - 1)
        return rng.choice([f"({left} AND {right})", f"({left} OR {right})", f"NOT ({left})"])
    name = rng.choice(list(LITERALS))
    literal, other = rng.choice(LITERALS[name]), rng.choice(LITERALS[name])
    operator = rng.choice(["=", "!=", "<", "<=", ">", ">=", "<=>"])
    return rng.choice([
        f"{name} {operator} {literal}",
        f"{name} {operator} {literal}",
        f"{literal} {operator} {name}",
        f"{name} {rng.choice(['IN', 'NOT IN'])} ({literal}, {rng.choice([other, 'NULL'])})",
        f"{name} IS {rng.choice(['', 'NOT '])}NULL",
        rng.choice([
            "b",
            "s LIKE 'g%'", "s LIKE '%n'", "s LIKE '%ö%'", "s COLLATE UTF8_LCASE = 'en'",
            f"CAST(i AS BIGINT) {operator} 1", f"CAST(f AS DOUBLE) {operator} 0.95",
            f"CAST(m AS INT) {operator} 1", f"CAST(at AS DATE) {operator} DATE'2024-03-10'",
            f"i {operator} l", "length(s) > 1", "meta IS NULL",
            f"i IN ({', '.join(map(str, range(1, 30)))})",
            f"f IN ({', '.join(f'{n}.0F' for n in range(30))})",
            f"s NOT IN ('en', {', '.join(repr(str(n)) for n in range(30))})",
        ]),
    ])  # fmt: skip


def rows(frame):
    return sorted(map(repr, frame.collect()))


def computed(frame):
    """The rows as the writer gets them, which for a plain filter is without the JVM."""
    parts = {}
    schema = Returned(frame, new_activity(frame.sparkSession)).schema
    task = SimpleNamespace(begin=lambda batches: list(batches).copy)
    Computation(Query.of(frame), schema)(task, parts.__setitem__)
    return pa.Table.from_batches([b for _, part in sorted(parts.items()) for b in part], schema)


def pushed(frame):
    narrowings = [read.leaf.narrowing for read in Query.of(frame).reads]
    return [(n.columns, n.condition and describe(n.condition)) for n in narrowings]


def test_random_conditions_keep_the_rows_that_spark_keeps(both):
    ours, sparks = both
    rng = random.Random(1)
    conditions = [condition(rng) for _ in range(250)]
    truth = sparks.select("id", *(F.expr(text) for text in conditions)).collect()
    exact = 0
    for number, text in enumerate(conditions, 1):
        expected = {row[0] for row in truth if row[number]}
        reads = Query.of(ours.where(text).select("id")).reads
        found = set()
        for read in reads:
            reader = read.leaf.scan.reader(read.leaf.narrowing)
            batches = [batch for split in read.leaf.scan.splits for batch in reader.read(split)]
            found |= {value for batch in batches for value in batch["id"].to_pylist()}
        if all(read.exact for read in reads):
            exact += 1
            assert found == expected, text
        assert found >= expected, text
    assert exact > 125


def test_random_queries_give_the_rows_of_sparks_own_reader(both):
    def query(frame, seed):
        rng = random.Random(seed)
        columns = ["id", *rng.sample(list(LITERALS), 2)]
        left, right = frame.where(condition(rng)), frame.where(condition(rng))
        how = rng.choice(["inner", "left", "full", "left_anti"])
        return [
            left.select(*columns),
            left.select(*columns).union(right.select(*columns)).union(frame.select(*columns)),
            left.alias("a")
            .join(right.alias("z"), F.expr("a.id = z.id + 1"), how)
            .select("a.id", "a.s"),
            left.groupBy(columns[1]).agg(F.sum("id"), F.count("*")),
        ][seed % 4]

    for seed in range(16):
        assert rows(hubspark.push_down(query(both[0], seed))) == rows(query(both[1], seed)), seed


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(*) FROM {t}",
        "SELECT id FROM {t} WHERE i > (SELECT avg(i) FROM {t} WHERE b)",
        "SELECT id, (SELECT max(l) FROM {t} WHERE s = 'en') FROM {t} WHERE i = 7",
        "SELECT id FROM {t} a WHERE EXISTS (SELECT 1 FROM {t} z WHERE z.id = a.id + 1 AND z.b)",
        "WITH w AS (SELECT * FROM {t} WHERE b) SELECT id FROM w WHERE i > 0 UNION SELECT i FROM w",
        "SELECT id, rank() OVER (PARTITION BY s ORDER BY id) FROM {t} WHERE f >= 0.95F",
        "SELECT count(*) FROM (SELECT * FROM {t} LIMIT 100)",
        "SELECT ID FROM {t} WHERE b ORDER BY id DESC LIMIT 3",
    ],
)
def test_query_shapes_are_narrowed_and_exact(spark_session, both, sql):
    ours, sparks = (spark_session.sql(sql, t=frame) for frame in both)

    assert all(len(columns) <= 3 for columns, _ in pushed(ours))
    assert rows(hubspark.push_down(hubspark.push_down(ours))) == rows(sparks)


def test_a_filter_does_not_leak_into_other_uses_of_the_input(spark_session, hub):
    hub.add_dataset("me/ten", [{"n": n} for n in range(10)])
    ten = hubspark.read(spark_session, "me/ten")
    ten.createOrReplaceTempView("ten")

    for frame in (ten, spark_session.table("ten")):
        three = frame.where("n < 3")
        assert [hubspark.push_down(f).count() for f in (three, frame, three.union(frame))] == [
            3,
            10,
            13,
        ]


def test_each_use_of_an_input_gets_its_own_columns_and_condition(both):
    ours = both[0]
    query = ours.where("i = 7 AND length(s) > 1").select("l").union(ours.select("id"))

    assert pushed(query) == [
        (("i", "l", "s"), "s IS NOT NULL AND i = 7"),
        (("id",), None),
    ]


def test_random_numbers_and_generated_ids_are_what_they_would_have_been(both):
    ours = both[0]
    for query in (
        ours.where("rand(3) < 0.5 AND i > 0").select("id"),
        ours.withColumn("n", F.monotonically_increasing_id()).where("i > 0").select("id", "n"),
        ours.sample(fraction=0.5, seed=3).where("i > 0").select("id"),
    ):
        assert [tuple(row.values()) for row in computed(query).to_pylist()] == list(
            map(tuple, query.collect())
        )


def test_the_reader_alone_gives_what_the_jvm_would(both):
    query = both[0].where("NOT (f < 0.5F) OR s = 'en'").select("*", F.col("id").alias("again"))
    through_jvm = query.where("id + 1 > 0")

    assert Query.of(query).direct_columns and not Query.of(through_jvm).direct_columns
    assert repr(computed(query).to_pylist()) == repr(computed(through_jvm).to_pylist())
    assert computed(query).schema == computed(through_jvm).schema


def test_a_loaded_data_source_is_narrowed_at_the_commit_that_it_saw(hub, spark_session):
    hub.add_dataset("me/ten", [{"n": n, "text": "x"} for n in range(10)])
    reader = hubspark.session().read.format("huggingface").option("filters", '[("n", "<", 8)]')
    query = reader.load("me/ten").where("n > 5").select("n")
    hub.add_dataset("me/ten", [{"n": 6, "text": "changed"}])

    assert pushed(query) == [(("n",), "n < 8 AND n > 5")]
    assert computed(query)["n"].to_pylist() == [6, 7]
    assert rows(hubspark.push_down(query.union(query))) == rows(query.union(query))
