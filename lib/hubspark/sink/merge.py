"""New files out of old bytes: staged fragments merged, and published files trimmed."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hubspark.errors import OutputError
from hubspark.hub.download import open_file
from hubspark.hub.fetchers import Fetch
from hubspark.hub.files import File
from hubspark.hub.store import Blob, Store, Upload
from hubspark.sink import encoding
from hubspark.sink.compaction import Batch, Finished, Fragment
from hubspark.sink.layout import Key, Layout, take
from hubspark.sink.nearby import Nearby
from hubspark.sink.splice import Splice
from hubspark.sink.staged import STAGING_FOLDER, staging_path
from hubspark.stored.record import DataFile

SMALLEST_ROW_GROUP = 64 << 10  # encoded; smaller fragments are decoded, to share a row group
RANGE_BYTES = 8 << 20
OPEN_BLOBS = 64


@dataclass(frozen=True)
class Merge:
    """Travels to workers by pickle."""

    store: Store
    layout: Layout
    attempt: str
    nearby: Nearby
    signed: Mapping[str, File]  # by staging path
    most_spans: int  # for one batch; past that its files do not say whose rows they hold

    def __call__(self, batch: Batch) -> list[Finished]:
        data = self._fetch(batch.fragments)
        by_key: defaultdict[Key, list[Fragment]] = defaultdict(list)
        for fragment in batch.fragments:
            if not fragment.block.mixed:
                by_key[fragment.block.first_key].append(fragment)
        finished, spans = [], 0
        with _readable(self.store), self.store.uploads() as start:
            mixed, units, rows_by_key = self._regroup(batch, data)
            for key in sorted({*by_key, *rows_by_key}):
                file = _Joined(start, self.attempt, self.layout.file_schema, self.layout.parquet)
                for fragment in by_key[key]:
                    file.add_block(data.pop(fragment.order), fragment.unit, fragment.block.rows)
                if (rows := rows_by_key.get(key)) is not None:
                    file.add_rows(take(mixed, rows), units[rows])
                blob = file.finish()
                spans += len(file.spans) // 2
                told = file.spans if spans <= self.most_spans else None
                order = (by_key[key] or batch.fragments)[0].order
                finished.append(Finished(order, key, blob, sum(file.spans[1::2]), told))
        return finished

    def _fetch(self, fragments: list[Fragment]) -> dict[int, memoryview]:
        """Each fragment's bytes by its order. Neighbours in a blob share a request."""
        in_place = sorted(fragments, key=lambda f: (f.blob.path, f.block.offset))
        blobs = [list(group) for _, group in groupby(in_place, attrgetter("blob.path"))]
        data = {}
        for first in range(0, len(blobs), OPEN_BLOBS):
            with ExitStack() as opened:
                fetches = []
                for group in blobs[first : first + OPEN_BLOBS]:
                    reader = opened.enter_context(open_file(self._source(group[0].blob)))
                    for run in _neighbours(group):
                        start, last = run[0].block.offset, run[-1].block
                        fetches.append((run, Fetch(reader, start, last.offset + last.size)))
                for run, fetched in fetches:
                    for fragment in run:
                        at = fragment.block.offset - run[0].block.offset
                        data[fragment.order] = fetched.result()[at : at + fragment.block.size]
        return data

    def _source(self, blob: Blob) -> File:
        signed = self.signed.get(blob.path)
        return signed or self.nearby.find(blob) or self.store.open(blob.path, blob.size)

    def _regroup(
        self, batch: Batch, data: dict[int, memoryview]
    ) -> tuple[pa.Table, np.ndarray, dict[Key, np.ndarray]]:
        """The rows of the mixed blocks, their units, and which of them each key has."""
        fragments = [fragment for fragment in batch.fragments if fragment.block.mixed]
        if not fragments:
            return pa.Table.from_batches([], self.layout.schema), np.empty(0), {}
        tables = [encoding.decode(data.pop(f.order), self.layout.schema) for f in fragments]
        units = np.repeat([f.unit for f in fragments], [len(table) for table in tables])
        table = pa.concat_tables(tables).combine_chunks()
        rows_by_key = {
            key: rows
            for key, rows in self.layout.groups(table)
            if batch.first_key <= key and (batch.end_key is None or key < batch.end_key)
        }
        return table, units, rows_by_key


@dataclass(frozen=True)
class Trim:
    """Writes a published file again, without the rows of some units. Travels by pickle."""

    store: Store
    attempt: str
    dropped: Set[int]

    def __call__(self, file: DataFile) -> tuple[Blob, list[int]]:
        assert file.spans is not None
        units = np.repeat(file.spans[::2], file.spans[1::2])
        with open_file(self.store.open(file.path, file.size)) as reader:
            data = reader.read(0, file.size)
        with _readable(self.store), self.store.uploads() as start:
            source = pq.ParquetFile(pa.BufferReader(data))
            joined = _Joined(start, self.attempt, source.schema_arrow)
            for index in range(source.num_row_groups):
                table = source.read_row_group(index, use_threads=False)
                own, units = units[: len(table)], units[len(table) :]
                kept = ~np.isin(own, list(self.dropped))
                joined.add_rows(table.filter(kept), own[kept])
            return joined.finish(), joined.spans


def empty_file(store: Store, attempt: str, schema: pa.Schema) -> Blob:
    with store.uploads() as start:
        upload = start(staging_path(attempt, uuid.uuid4().hex))
        upload.write(encoding.encode(schema.empty_table(), schema))
        return upload.finish()


class _Joined:
    """One new file, and which unit each of its rows came from."""

    def __init__(
        self,
        start: Callable[[str], Upload],
        attempt: str,
        schema: pa.Schema,
        settings: encoding.Settings | None = None,
    ) -> None:
        self._upload = start(staging_path(attempt, uuid.uuid4().hex))
        self._schema, self._settings = schema, settings
        self._splice: Splice | None = None
        self._loose: list[pa.Table] = []
        self._loose_bytes = 0
        self.spans: list[int] = []

    def add_block(self, data: memoryview, unit: int, rows: int) -> None:
        if len(data) < SMALLEST_ROW_GROUP:
            self._hold(encoding.decode(data, self._schema))
        else:
            self._flush()
            self._join(data)
        self._count(unit, rows)

    def add_rows(self, table: pa.Table, units: np.ndarray) -> None:
        if len(table):
            self._hold(table.select(self._schema.names))
            for run in np.split(units, np.flatnonzero(np.diff(units)) + 1):
                self._count(int(run[0]), len(run))

    def finish(self) -> Blob:
        if self._splice is None:
            self._upload.write(self._encoded())
        else:
            self._flush()
            self._splice.close()
        return self._upload.finish()

    def _hold(self, table: pa.Table) -> None:
        self._loose.append(table)
        self._loose_bytes += table.nbytes
        if self._loose_bytes >= encoding.ROW_GROUP_BYTES:
            self._flush()

    def _flush(self) -> None:
        if self._loose:
            self._join(self._encoded())
            self._loose, self._loose_bytes = [], 0

    def _encoded(self) -> bytes:
        return encoding.encode(pa.concat_tables(self._loose), self._schema, self._settings)

    def _join(self, data: bytes | memoryview) -> None:
        self._splice = self._splice or Splice(self._upload.write)
        self._splice.add(data)

    def _count(self, unit: int, rows: int) -> None:
        if self.spans and self.spans[-2] == unit:
            self.spans[-1] += rows
        else:
            self.spans += [unit, rows]


def _neighbours(fragments: list[Fragment]) -> Iterator[list[Fragment]]:
    run = fragments[:1]
    for fragment in fragments[1:]:
        end = run[-1].block.offset + run[-1].block.size
        if fragment.block.offset != end or end - run[0].block.offset >= RANGE_BYTES:
            yield run
            run = []
        run.append(fragment)
    yield run


@contextmanager
def _readable(store: Store) -> Iterator[None]:
    try:
        yield
    except (ValueError, IndexError, KeyError, OSError) as error:
        raise OutputError(
            f"A file of an earlier run at {store.location} is damaged ({error}). Delete "
            f"{store.location / STAGING_FOLDER}, and run again with --mode overwrite."
        ) from error
