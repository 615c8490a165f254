"""Made-up forum posts in every format: short rows of many types, unlike FineWeb-Edu's."""

import functools
import io
import json
import tarfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from fsspec.core import open as open_by_extension

from hubspark.testing.corpus import text_pool
from hubspark.testing.crawl import wet_record

LANGUAGES = ["eng", "deu", "fra", "spa", "rus", "zho", "jpn", "por", "ita", "nld", "pol", "tur"]
NESTED = ["tags", "author"]


@functools.cache
def _pool() -> str:
    return text_pool(np.random.default_rng(1)).replace("e t", "é. T")


def posts(rows: int, part: int = 0) -> pa.Table:
    """About 750 bytes a row. Each part has ids and texts of its own."""
    rng, pool = np.random.default_rng(part), _pool()
    sizes = np.clip(rng.lognormal(6.1, 0.8, rows), 20, 20_000).astype(int).tolist()
    starts = rng.integers(0, len(pool) - 20_000, rows).tolist()
    users = rng.integers(0, 1 << 40, rows)
    names = [f"user{user % 99_991}" for user in users.tolist()]
    columns = {
        "id": np.arange(rows) + part * rows,
        "created": pa.array(rng.integers(1.5e15, 1.8e15, rows), pa.timestamp("us")),
        "language": rng.choice(LANGUAGES, rows),
        "user": users,
        "votes": rng.integers(0, 100, rows),
        "rating": pa.array(rng.random(rows).round(3), mask=rng.random(rows) < 0.2),
        "title": [pool[at : at + 40] for at in reversed(starts)],
        "text": [pool[at : at + size] for at, size in zip(starts, sizes, strict=True)],
        "tags": [pool[at : at + 24].split() for at in starts],
        "author": pa.StructArray.from_arrays([names, users % 2 == 0], ["name", "verified"]),
    }
    return pa.table(columns)


def _bytes(render: Callable[[list[dict]], bytes]) -> Callable[[pa.Table, Path], None]:
    def write(table: pa.Table, path: Path) -> None:
        with open_by_extension(str(path), "wb", compression="infer") as file:
            file.write(render(table.to_pylist()))

    return write


def _json(value: object) -> bytes:
    return json.dumps(value, default=str, ensure_ascii=False).encode()


def _webdataset(rows: list[dict]) -> bytes:
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        for row in rows:
            for extension, data in {"txt": row.pop("text").encode(), "json": _json(row)}.items():
                member = tarfile.TarInfo(f"{row['id']}.{extension}")
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    return content.getvalue()


def _arrow(table: pa.Table, path: Path) -> None:
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, 1000)


def _csv(table: pa.Table, path: Path) -> None:
    with pa.output_stream(path) as file:
        pyarrow.csv.write_csv(table.drop_columns(NESTED), file)


_json_lines = _bytes(lambda rows: b"".join(_json(row) + b"\n" for row in rows))

WRITERS: dict[str, Callable[[pa.Table, Path], None]] = {
    "parquet": pq.write_table,
    "arrow": _arrow,
    "jsonl": _json_lines,
    "jsonl.gz": _json_lines,
    "jsonl.zst": _json_lines,
    "jsonl.bz2": _json_lines,
    "json": _bytes(_json),
    "csv": _csv,
    "csv.gz": _csv,
    "txt": _bytes(lambda rows: "".join(f"{row['text']}\n" for row in rows).encode()),
    "wet": _bytes(lambda rows: b"".join(wet_record(r["text"], r["language"]) for r in rows)),
    "tar": _bytes(_webdataset),
}
