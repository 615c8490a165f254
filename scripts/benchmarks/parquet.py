"""Filters, totals and copies of Parquet shaped like FineWeb-Edu, beside Polars."""

import functools
import json
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import duckdb

from benchmarks._floors import filter_work, request_work, time_floor
from benchmarks._harness import Bench, Timing, case
from hubspark.sink.splice import Splice
from hubspark.testing.corpus import CONFIG, DATA_FOLDER, write_corpus

DATASET = "HuggingFaceFW/fineweb-edu"
OUTPUT = "hf://buckets/me/work/result"
FILE_ROWS = 700_000
MEMORY_BYTES = 4e9
COLUMNS = ["id", "dump", "score", "token_count", "text"]
FILTERS = [("int_score", ">=", 4), ("token_count", ">=", 4000), ("language_score", ">=", 0.95)]
WHERE = " AND ".join(" ".join(map(str, term)) for term in FILTERS)
TOTALS = (
    "SELECT int_score, count(*) AS docs, sum(token_count) AS tokens "
    "FROM input WHERE int_score >= 4 GROUP BY int_score"
)

# Each has the 9.8 million rows of the 14 files: how many files, how many differ, how written.
LAYOUTS: dict[str, tuple[int, int, dict[str, Any]]] = {
    "zstd": (28, 1, {"compression": "zstd"}),
    "gzip": (28, 1, {"compression": "gzip", "compression_level": 6}),
    "lz4": (28, 1, {"compression": "lz4"}),
    "uncompressed": (28, 1, {"compression": "none"}),
    "small-groups": (28, 1, {"row_group": 100}),
    "large-groups": (28, 1, {"row_group": 100_000}),
    "plain-pages": (28, 1, {"row_group": 10_000, "use_dictionary": False}),
    "page-index": (
        28,
        1,
        {"row_group": 10_000, "write_page_index": True, "max_rows_per_page": 200},
    ),
    "small-files": (4000, 100, {}),
}


def publish_corpus(
    bench: Bench, files: int, rows: int = FILE_ROWS, distinct: int = 2, **layout: Any
) -> list[Path]:
    """Serve `files` files as DATASET. Only the distinct ones take disk space."""
    distinct = min(distinct, files)
    key = "-".join(map(str, ["corpus", distinct, rows, *(f"{k}={v}" for k, v in layout.items())]))
    write = functools.partial(write_corpus, files=distinct, rows=rows, distinct=distinct, **layout)
    bench.publish(f"hf://datasets/{DATASET}", bench.cached(key, write))
    data = bench.hub.folder(f"hf://datasets/{DATASET}/{DATA_FOLDER}")
    paths = [data / f"{index:03d}_00000.parquet" for index in range(files)]
    for index, path in enumerate(paths[distinct:]):
        path.hardlink_to(paths[index % distinct])
    for path in paths[:distinct]:  # so that whoever runs first does not pay for the disk
        with path.open("rb") as file:
            while path.stat().st_size < MEMORY_BYTES and file.read(1 << 24):
                pass
    return paths


def _on_the_hub(path: Path) -> str:
    return f"/datasets/{DATASET}/resolve/main/{DATA_FOLDER}/{path.name}"


def run_peer(bench: Bench, peer: str, paths: list[Path], **task: Any) -> Timing:
    task |= {"dataset": DATASET, "output": str(bench.scratch / peer)}
    task["files"] = [f"{DATA_FOLDER}/{path.name}" for path in paths]
    task["urls"] = [bench.hub.endpoint + _on_the_hub(path) for path in paths]
    task_file = bench.scratch / "task.json"
    task_file.write_text(json.dumps(task))
    script = Path(__file__).with_name("_parquet_peers.py")
    return bench.time(peer, [sys.executable, "-I", script, peer, task_file])


def digest(source: str, columns: list[str]) -> tuple[int, int]:
    """The number of rows, and a hash of their values that ignores their order."""
    values = ", ".join(f"{column}::VARCHAR" for column in columns)
    query = f"SELECT count(*), coalesce(sum(hash({values})), 0) FROM ({source})"
    return duckdb.execute(query).fetchall()[0]


def rows_in(folder: Path) -> str:
    return f"FROM read_parquet({literal(folder / '**/*.parquet')})"


def literal(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"


def _repeats(paths: list[Path]) -> list[list[Path]]:
    """In groups that are one file under several names."""
    by_inode: dict[int, list[Path]] = {}
    for path in paths:
        by_inode.setdefault(path.stat().st_ino, []).append(path)
    return list(by_inode.values())


def check_limits(bench: Bench, ours: Timing, files: int) -> None:
    bench.target("at most 4 GB in all processes", ours.peak_bytes <= MEMORY_BYTES)
    resolves = ours.hub.get("resolver_requests", 0)
    bench.target(f"at most 2 resolves an input file, all told: {resolves}", resolves <= 2 * files)
    bench.target("no 429 on a free account", not ours.hub.get("rate_limited"))


def compare_filter(
    bench: Bench,
    paths: list[Path],
    times: float,
    where: str | None = WHERE,
    columns: list[str] | None = COLUMNS,
    peer: str = "polars",
    **task: Any,
) -> None:
    query = f"SELECT {', '.join(columns or '*')} FROM input" + (f" WHERE {where}" if where else "")
    flags: dict[str, Any] = {"where": where, "columns": columns} if where else {}
    if where == WHERE:  # the README's command; the peer writes one file, as both do otherwise
        flags["partition_by"] = ["dump"]
    ours = bench.hubspark("filter", input=DATASET, config=CONFIG, output=OUTPUT, **flags)
    theirs = run_peer(bench, peer, paths, query=query, columns=columns, filters=FILTERS, **task)

    columns = columns or duckdb.read_parquet(str(paths[0])).columns
    rows = hashes = 0
    for alike in _repeats(paths):
        found = digest(query.replace("FROM input", f"FROM {literal(alike[0])}"), columns)
        rows, hashes = rows + len(alike) * found[0], hashes + len(alike) * found[1]
    for name, folder in {ours.name: bench.hub.folder(OUTPUT), peer: bench.scratch / peer}.items():
        exact = digest(rows_in(folder), columns) == (rows, hashes)
        bench.check(f"{name} gives DuckDB's {rows:,} rows", exact)
    bench.faster(ours, theirs, times)
    check_limits(bench, ours, len(paths))


def _standard(bench: Bench, files: int) -> list[Path]:
    return publish_corpus(bench, files, bench.scaled(FILE_ROWS, least=1000))


def _floor(bench: Bench, paths: list[Path], work_of: Callable[[Path], Any], sockets: int) -> None:
    work = [(work_of(alike[0]), list(map(_on_the_hub, alike))) for alike in _repeats(paths)]
    time_floor(bench, work, sockets)


@case("filter", "the headline filter on 14 files (30 GB)")
def headline(bench: Bench) -> None:
    compare_filter(bench, _standard(bench, 14), 1.25)


@case("filter-56", "the headline filter on 56 files (119 GB), and its floor")
def headline_56(bench: Bench) -> None:
    paths = _standard(bench, 56)
    compare_filter(bench, paths, 2)
    _floor(bench, paths, lambda path: filter_work(path, FILTERS, COLUMNS, bench.scratch), 64)


@case("filter-stock", "the same 14 files beside plain pyspark_huggingface", on_request=True)
def stock(bench: Bench) -> None:
    compare_filter(bench, _standard(bench, 14), 9, peer="pyspark_huggingface")


def other_layout(name: str, bench: Bench) -> None:
    files, distinct, options = LAYOUTS[name]
    rows = 14 * FILE_ROWS // files
    if name == "small-files":
        files = bench.scaled(files)
    else:
        rows = bench.scaled(rows, least=1000)
    compare_filter(bench, publish_corpus(bench, files, rows, distinct, **options), 1)


for _name, (_files, _, _options) in LAYOUTS.items():
    _how = ", ".join(f"{key}={value}" for key, value in {"files": _files, **_options}.items())
    _register = case(f"layout-{_name}", f"the headline filter; {_how}")
    _register(functools.partial(other_layout, _name))


@case("layout-huge-file", "the headline filter; one file, which takes 30 GB of disk", True)
def huge_file(bench: Bench) -> None:
    parts = _standard(bench, 14)
    path = parts[0].with_name("whole.parquet")
    if shutil.disk_usage(path.parent).free < 1.1 * sum(part.stat().st_size for part in parts):
        raise RuntimeError("There is too little free disk for this case.")
    with path.open("wb") as file:
        splice = Splice(file.write)
        for part in parts:
            splice.add(part.read_bytes())
            part.unlink()
        splice.close()
    compare_filter(bench, [path], 1)


@case("totals", "token totals by int_score on 472 files (1 TB), and their floor")
def totals(bench: Bench) -> None:
    paths = _standard(bench, 472)
    ours = bench.hubspark("sql", input=DATASET, config=CONFIG, query=TOTALS, output=OUTPUT)
    theirs = run_peer(bench, "polars", paths, query=TOTALS)
    parts = " UNION ALL ".join(
        f"SELECT int_score, docs * {len(alike)} AS docs, tokens * {len(alike)} AS tokens "
        f"FROM ({TOTALS.replace('FROM input', f'FROM {literal(alike[0])}')})"
        for alike in _repeats(paths)
    )
    columns = ["int_score", "docs", "tokens"]
    sums = f"SELECT int_score, sum(docs) AS docs, sum(tokens) AS tokens FROM ({parts}) GROUP BY 1"
    for name, folder in {
        ours.name: bench.hub.folder(OUTPUT),
        "polars": bench.scratch / "polars",
    }.items():
        exact = digest(rows_in(folder), columns) == digest(sums, columns)
        bench.check(f"{name} gives DuckDB's totals", exact)
    bench.faster(ours, theirs, 2)
    check_limits(bench, ours, len(paths))
    _floor(bench, paths, lambda path: request_work(path, ["token_count", "int_score"]), 256)


def keep_15(files: int, bench: Bench) -> None:
    """Every file differs, since Xet uploads repeated output once."""
    paths = publish_corpus(bench, files, bench.scaled(FILE_ROWS, least=1000), distinct=files)
    compare_filter(bench, paths, 1, where="score >= 3.45", bucket="me/peer")


for _name, _files in ("keep-15", 2), ("keep-15-large", 5):
    _register = case(_name, f"a filter that keeps 15% of {_files} files; Polars uploads too")
    _register(functools.partial(keep_15, _files))


@case("copy", "a plain copy of 2 files, to a bucket; Polars uploads too")
def copy(bench: Bench) -> None:
    compare_filter(bench, _standard(bench, 2), 1, where=None, columns=None, bucket="me/peer")


@case("ten-rows", "a job on ten rows, run twice")
def ten_rows(bench: Bench) -> None:
    bench.hub.add_dataset("me/ten", [{"number": number} for number in range(10)])
    for run in ("first", "second"):
        output = f"{OUTPUT}-{run}"
        ours = bench.hubspark(
            "filter", f"{run} run", input="me/ten", where="number < 3", output=output
        )
        bench.check(f"the {run} run is exact", bench.hub.read(output)[0].to_pylist() == [0, 1, 2])
    bench.target(f"the second run in 6 s: {ours.seconds:.1f}", ours.seconds <= 6)
