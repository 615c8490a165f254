"""Every job, format and destination on forum posts, and the same work at ten times the size."""

import functools
from pathlib import Path
from typing import Any

import duckdb

from benchmarks._harness import Bench, Timing, case
from benchmarks._posts import WRITERS, posts
from benchmarks.parquet import MEMORY_BYTES, digest, literal, rows_in

FILES = 8
FILE_ROWS = 125_000
KEPT = "votes >= 90"
EVERYTHING = "SELECT id, created, language, rating, text, tags, author FROM input"
UDF_JOB = str(Path(__file__).with_name("_udf_job.py"))
QUERIES = {  # that Spark and DuckDB both take
    "aggregate": "SELECT language, count(*) AS n, sum(length(text)) AS size FROM input GROUP BY 1",
    "transform": "SELECT id, upper(title) AS title, text FROM input",
    "join": "SELECT id, n FROM input JOIN (SELECT votes, count(*) AS n FROM input GROUP BY 1) "
    "USING (votes)",
    "top": "SELECT id, text FROM input ORDER BY votes DESC, id LIMIT 1000",
}
FIRST_COPIES = "SELECT min(id) AS id FROM input GROUP BY text"


def publish(
    bench: Bench, extension: str, files: int = FILES, distinct: int = FILES, rows: int = FILE_ROWS
) -> str:
    """Serve posts as a dataset. Files beyond `distinct` are repeats."""
    rows = bench.scaled(rows, least=10)

    def write(folder: Path) -> None:
        for part in range(distinct):
            WRITERS[extension](posts(rows, part), folder / f"{part}.{extension}")

    cached = bench.cached(f"posts-{distinct}-{rows}.{extension}", write)
    place = f"hf://datasets/me/{extension.replace('.', '-')}-{files}-{distinct}-{rows}"
    folder = bench.hub.folder(place)
    folder.mkdir(parents=True)
    for index in range(files):
        source = cached / f"{index % distinct}.{extension}"
        (folder / f"train-{index:05d}.{extension}").hardlink_to(source)
    return place


def run(bench: Bench, name: str, job: str, truth: tuple[str, str], **flags: Any) -> Timing:
    """`truth` is a Parquet input, and DuckDB's query on it for some of the result's columns."""
    output = flags.setdefault("output", f"hf://buckets/me/work/{len(bench.timings)}")
    timing = bench.hubspark(job, name, **flags)
    place, query = truth
    files = literal(bench.hub.folder(place) / "*.parquet")
    query = f"WITH input AS (FROM {files}) {query}"
    columns = duckdb.sql(query).columns
    folder = bench.hub.folder(output)
    found = rows_in(folder / "data" if (folder / "data").exists() else folder)
    bench.check(f"{name} gives DuckDB's rows", digest(found, columns) == digest(query, columns))
    bench.target(f"{name} takes at most 4 GB", timing.peak_bytes <= MEMORY_BYTES)
    return timing


@case("every-job", "each built-in job, four queries and a UDF on a million posts (0.75 GB)")
def every_job(bench: Bench) -> None:
    place = publish(bench, "parquet")

    def job(name: str, job: str, query: str, /, **flags: Any) -> None:
        run(bench, name, job, (place, query), input=place, **flags)

    job("filter", "filter", f"{EVERYTHING} WHERE {KEPT}", where=KEPT)
    for name, query in QUERIES.items():
        job(f"sql, {name}", "sql", query, query=query)
    spaces = "length(text) - length(replace(text, ' ', '')) AS spaces"
    job("pandas UDF", UDF_JOB, f"SELECT id, {spaces} FROM input")
    job("sample", "sample", f"{EVERYTHING} WHERE id < 100", rows=100)
    rows = "SELECT count(*) AS rows FROM input"
    job("report", "report", rows, all_rows=True, columns=["text"])
    job("quality", "quality", "SELECT id FROM input", reason_column="reason")
    job("dedup, exact", "dedup", FIRST_COPIES)
    job("dedup, minhash", "dedup", "SELECT id FROM input", method="minhash", cluster_column="copy")
    languages = "SELECT language, count(*) AS documents FROM input GROUP BY 1"
    run(
        bench,
        "crawl_languages",
        "crawl_languages",
        (publish(bench, "parquet", distinct=1), languages),
        input=publish(bench, "wet", distinct=1),
    )


@case("every-format", "a filter that keeps a tenth of a million posts, from each format")
def every_format(bench: Bench) -> None:
    places = {extension: publish(bench, extension, distinct=1) for extension in WRITERS}
    for extension, place in places.items():
        only_text = extension in ("txt", "wet")
        where = "length(text) > 1250" if only_text else KEPT
        query = f"SELECT text{' AS txt' * (extension == 'tar')} FROM input WHERE {where}"
        where = f"json.{where}" if extension == "tar" else where
        run(bench, extension, "filter", (places["parquet"], query), input=place, where=where)


@case("every-destination", "a copy of a million posts to each kind of place")
def every_destination(bench: Bench) -> None:
    place = publish(bench, "parquet")
    delta = "hf://buckets/me/work/delta"
    destinations: dict[str, dict[str, Any]] = {
        "folder": {"output": str(bench.scratch / "output")},
        "bucket": {},
        "bucket, partitioned": {"partition_by": ["language"]},
        "dataset repository": {"output": "hf://datasets/me/copy"},
        "Delta in a bucket": {"output": delta, "format": "delta"},
        "from Delta": {"input": delta},
    }
    for name, flags in destinations.items():
        run(bench, name, "filter", (place, EVERYTHING), **{"input": place, **flags})


def _tenfold(bench: Bench, unit: str, count: int, work: Any) -> None:
    small, large = (work(f"{number:,} {unit}", number) for number in (count, 10 * count))
    time, memory = large.seconds / small.seconds, large.peak_bytes / small.peak_bytes
    bench.target(f"ten times the {unit} take at most ten times as long: {time:.1f}", time <= 10)
    bench.target(f"and at most 1.25 times the memory: {memory:.2f}", memory <= 1.25)


@case("tenfold", "ten times the files, the rows and the partition values")
def tenfold(bench: Bench) -> None:
    def files(name: str, count: int, rows: int) -> Timing:
        place = publish(bench, "parquet", count, FILES, rows)
        truth = (place, f"{EVERYTHING} WHERE {KEPT}")
        return run(bench, name, "filter", truth, input=place, where=KEPT)

    def rows(name: str, millions: int) -> Timing:
        return files(name, millions * FILES, FILE_ROWS)

    place = publish(bench, "parquet")

    def partitions(name: str, count: int) -> Timing:
        query = f"SELECT id, text, input.user % {count} AS shard FROM input"
        truth = (place, query)
        return run(bench, name, "sql", truth, input=place, query=query, partition_by=["shard"])

    # Beyond 5,000 files, a free account waits for its allowance of /resolve/ calls.
    _tenfold(bench, "files", 400, functools.partial(files, rows=500))
    _tenfold(bench, "million rows", 8, rows)
    _tenfold(bench, "partitions", 1000, partitions)
