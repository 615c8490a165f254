"""The work that a query cannot do without, and the time of a replay that does only that."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import feather

from benchmarks._harness import Bench
from hubspark.formats.parquet.thrift import read_struct

# From a byte, up to a byte, and for a Snappy page the number of its values that must be passed.
Span = tuple[int, int, int]
Filters = list[tuple[str, str, float]]


def filter_work(path: Path, filters: Filters, columns: list[str], scratch: Path) -> dict[str, Any]:
    """To decode the filter's columns, find the kept texts in their pages, and encode the result."""
    result = scratch / f"{path.stem}.arrow"
    kept = pq.read_table(path, columns=columns, filters=filters).combine_chunks()
    feather.write_feather(kept, result, "uncompressed")
    tested = [name for name, *_ in filters]
    spans = list(_filter_spans(path, filters, tested))
    return {"spans": spans, "path": str(path), "tested": tested, "result": str(result)}


def request_work(path: Path, columns: list[str]) -> dict[str, Any]:
    """Only to fetch these columns."""
    metadata = pq.read_metadata(path)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    return {"spans": [_chunks(group, columns) for group in groups]}


def time_floor(bench: Bench, work: list[tuple[dict[str, Any], list[str]]], sockets: int) -> None:
    """`work` has what one file needs, with the paths on the Hub of all its repeats."""
    plan_file = bench.scratch / "plan.json"
    plan_file.write_text(json.dumps({"work": work, "connections": sockets}))
    bench.time("floor", [sys.executable, Path(__file__).with_name("_replay.py"), plan_file])


def _chunks(group: pq.RowGroupMetaData, columns: list[str]) -> Span:
    """One request for all of these columns."""
    chunks = map(group.column, range(group.num_columns))
    spans = [
        (start := chunk.dictionary_page_offset, start + chunk.total_compressed_size)
        for chunk in chunks
        if chunk.path_in_schema in columns
    ]
    return min(spans)[0], max(spans)[1], 0


def _filter_spans(path: Path, filters: Filters, tested: list[str]) -> Iterator[Span]:
    """The filter's columns, and each page of text as far as its last kept row."""
    file = pq.ParquetFile(path)
    with path.open("rb") as raw:
        for index in range(file.num_row_groups):
            group = file.metadata.row_group(index)
            yield _chunks(group, tested)
            rows = file.read_row_group(index, [*tested, "text"])
            ends = pc.cumulative_sum(pc.binary_length(rows["text"]))
            rows = rows.select(tested).append_column("row", [range(len(rows))])
            if kept := rows.filter(pq.filters_to_expression(filters)):
                last = kept["row"][-1].as_py()
                share = ends[last].as_py() / ends[-1].as_py()
                start = raw.seek(_chunks(group, ["text"])[0])
                header, length = read_struct(memoryview(raw.read(1024)))
                yield start + length, start + length + int(header[3] * share), last
