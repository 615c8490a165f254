"""The bytes that a query cannot do without, and the time of a replay that only fetches them."""

import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks._harness import Bench
from hubspark.formats.parquet.thrift import read_struct

Span = tuple[int, int, bool]  # from a byte, up to a byte, and whether they begin a Snappy page


def _chunks(group: pq.RowGroupMetaData, columns: list[str]) -> Span:
    """One request for all of these columns."""
    chunks = map(group.column, range(group.num_columns))
    spans = [
        (start := chunk.dictionary_page_offset, start + chunk.total_compressed_size)
        for chunk in chunks
        if chunk.path_in_schema in columns
    ]
    return min(spans)[0], max(spans)[1], False


def filter_spans(filters: list[tuple[str, str, float]], path: Path) -> Iterator[Span]:
    """The filter's columns, and each page of text as far as its last kept row."""
    file, tested = pq.ParquetFile(path), [name for name, *_ in filters]
    with path.open("rb") as raw:
        for index in range(file.num_row_groups):
            group = file.metadata.row_group(index)
            yield _chunks(group, tested)
            rows = file.read_row_group(index, [*tested, "text"])
            rows = rows.append_column("end", pc.cumulative_sum(pc.binary_length(rows["text"])))
            if kept := rows.select([*tested, "end"]).filter(pq.filters_to_expression(filters)):
                share = kept["end"][-1].as_py() / rows["end"][-1].as_py()
                start = raw.seek(_chunks(group, ["text"])[0])
                header, length = read_struct(memoryview(raw.read(1024)))
                yield start + length, start + length + int(header[3] * share), True


def column_spans(columns: list[str], path: Path) -> Iterator[Span]:
    metadata = pq.read_metadata(path)
    for index in range(metadata.num_row_groups):
        yield _chunks(metadata.row_group(index), columns)


def time_floor(
    bench: Bench, urls: dict[Path, str], spans_of: Callable[[Path], Iterator[Span]], sockets: int
) -> None:
    """Files that are repeats share their spans, and are all fetched."""
    distinct = {path.stat().st_ino: path for path in urls}
    plan = {
        "files": [(url, list(distinct).index(path.stat().st_ino)) for path, url in urls.items()],
        "spans": [list(spans_of(path)) for path in distinct.values()],
        "connections": sockets,
    }
    plan_file = bench.scratch / "plan.json"
    plan_file.write_text(json.dumps(plan))
    bench.time("floor", [sys.executable, Path(__file__).with_name("_replay.py"), plan_file])
