"""The writer on a worker: rows in any order, to staged blobs, in bounded memory, needing no disk.

Rows wait in a buffer, and are then grouped by key. A key with a large share streams into a file
of its own. All the others go into a pack, a blob of many small Parquet files, which the commit
cuts up and merges with other tasks' packs.
"""

import uuid
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from hubspark.hub.store import Store, Upload
from hubspark.sink import encoding
from hubspark.sink.compaction import smallest_file
from hubspark.sink.layout import Key, Layout, take
from hubspark.sink.nearby import Nearby
from hubspark.sink.staged import Block, Receipt, Staged, staging_path

OPEN_FILES = 4  # each upload holds up to 64 MB
SMALLEST_BLOCK = 64 << 10  # in memory; keys with less share a block
MIXED_BLOCK = 512 << 10
MOST_BLOCKS = 128  # of single keys from one buffer, since the driver lists them all
NEARBY_PACK = 32 << 20  # its copy waits in memory
ARRAY_BYTES = 256  # what an array takes beyond its values


@dataclass(frozen=True)
class Task:
    """Travels to workers by pickle. Each call stages under new names, so it can be repeated."""

    store: Store
    layout: Layout
    attempt: str
    nearby: Nearby

    def __call__(self, batches: Iterable[pa.RecordBatch]) -> Receipt:
        return self.begin(batches)()

    def begin(self, batches: Iterable[pa.RecordBatch]) -> Callable[[], Receipt]:
        """Take all the rows. What is returned waits for the uploads, in any thread."""
        stack = ExitStack()
        opener: list[Callable[[str], Upload]] = []

        def start(merged_below: int) -> Upload:
            if not opener:  # a task without rows makes no request
                opener.append(stack.enter_context(self.store.uploads()))
            upload = opener[0](staging_path(self.attempt, uuid.uuid4().hex))
            return self.nearby.copying(upload, merged_below)

        def finish() -> Receipt:
            with stack:
                return writer.finish()

        writer = _Writer(self.layout, start)
        stack.callback(writer.abandon)
        with ExitStack() as on_failure:
            on_failure.push(stack)
            for batch in batches:
                writer.add(batch)
            on_failure.pop_all()
        return finish


class _Writer:
    def __init__(self, layout: Layout, start: Callable[[int], Upload]) -> None:
        self._layout, self._start = layout, start
        wanted = encoding.ROW_GROUP_BYTES * (2 if layout.key_columns else 1)
        self._capacity = min(wanted, layout.file_bytes)
        self._buffer: list[pa.RecordBatch] = []
        self._buffered = 0
        self._files: dict[Key, _File] = {}  # the least recently written first
        self._pack: _Pack | None = None
        self._receipt = Receipt(0, [], [])

    def add(self, batch: pa.RecordBatch) -> None:
        if not len(batch):
            return
        schema = self._layout.schema
        if not batch.schema.equals(schema):
            batch = _conform(batch, schema)
        self._receipt.rows += len(batch)
        row_bytes = max(batch.nbytes / len(batch), 1) + 8 * len(self._layout.key_columns)
        step = max(1, int(self._capacity / 2 / row_bytes))
        for start in range(0, len(batch), step):
            self._buffer.append(batch.slice(start, step))
            self._buffered += int(row_bytes * len(self._buffer[-1])) + ARRAY_BYTES * len(schema)
            if self._buffered >= self._capacity:
                self._flush()

    def finish(self) -> Receipt:
        self._flush()
        for key in list(self._files):
            self._close(key)
        self._close_pack()
        return self._receipt

    def abandon(self) -> None:
        for file in self._files.values():
            file.abandon()

    def _flush(self) -> None:
        table = pa.Table.from_batches(self._buffer, self._layout.schema)
        self._buffer, self._buffered = [], 0
        if not len(table):
            return
        if not self._layout.key_columns:
            self._write("[]", table)
            return
        groups = list(self._layout.groups(table))
        for key, _ in groups:
            self._note(key)
        if len(groups) > 1:
            table = take(table, np.concatenate([rows for _, rows in groups]))
        row_bytes = table.nbytes / len(table)
        smallest = max(SMALLEST_BLOCK, table.nbytes / MOST_BLOCKS)
        at = 0
        waiting: list[Key] = []  # small keys in a row, from `waiting_from` on
        waiting_from = 0
        for key, rows in groups:
            size = len(rows) * row_bytes
            own_file = len(groups) == 1 or size >= self._capacity / OPEN_FILES
            small = size < smallest and not own_file
            if waiting and (not small or (at - waiting_from) * row_bytes >= MIXED_BLOCK):
                self._add_block(waiting[0], waiting[-1], table[waiting_from:at])
                waiting = []
            if small:
                waiting_from = waiting_from if waiting else at
                waiting.append(key)
            elif own_file or key in self._files:
                self._write(key, table.slice(at, len(rows)))
            else:
                self._add_block(key, key, table.slice(at, len(rows)))
            at += len(rows)
        if waiting:
            self._add_block(waiting[0], waiting[-1], table[waiting_from:])

    def _note(self, key: Key) -> None:
        self._layout.check_key(key)
        split = self._layout.split(key)
        if split is not None and split not in self._receipt.splits:
            self._receipt.splits.append(split)

    def _write(self, key: Key, table: pa.Table) -> None:
        file = self._files.pop(key, None)
        if len(self._files) == OPEN_FILES:
            self._close(next(iter(self._files)))
        file = file or _File(self._start(smallest_file(self._layout, 1)), self._layout)
        self._files[key] = file
        file.add(table)
        if file.size >= self._layout.file_bytes:
            self._close(key)

    def _close(self, key: Key) -> None:
        self._receipt.staged.append(self._files[key].finish(key))
        del self._files[key]

    def _add_block(self, first: Key, last: Key, table: pa.Table) -> None:
        schema = self._layout.file_schema if first == last else self._layout.schema
        pack = self._pack = self._pack or _Pack(self._start(NEARBY_PACK))
        pack.add(encoding.encode(table, schema, self._layout.parquet), table, first, last)
        if pack.size >= self._layout.file_bytes:
            self._close_pack()

    def _close_pack(self) -> None:
        if self._pack:
            self._receipt.staged.append(Staged(self._pack.upload.finish(), self._pack.blocks))
            self._pack = None


def _conform(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    from hubspark.formats.convert import convert

    columns = [convert(batch.column(field.name), field.type) for field in schema]
    return pa.RecordBatch.from_arrays(columns, schema=schema)


class _File:
    """One key's rows, uploaded while they are encoded. Also the file object that Arrow writes."""

    closed = False

    def __init__(self, upload: Upload, layout: Layout) -> None:
        self._upload: Upload | None = upload
        self._schema, self._settings = layout.file_schema, layout.parquet
        self._rows = self.size = 0
        self._writer = encoding.open_writer(self, self._schema, self._settings)

    def write(self, data: bytes) -> None:
        if self._upload:
            self._upload.write(data)
            self.size += len(data)

    def add(self, table: pa.Table) -> None:
        encoding.write_rows(self._writer, table.select(self._schema.names), self._settings)
        self._rows += len(table)

    def finish(self, key: Key) -> Staged:
        assert self._upload
        self._writer.close()
        return Staged(self._upload.finish(), [Block(0, self.size, self._rows, key, key)])

    def abandon(self) -> None:
        self._upload = None  # Arrow still writes a footer when it lets go of the file


class _Pack:
    def __init__(self, upload: Upload) -> None:
        self.upload = upload
        self.blocks: list[Block] = []
        self.size = 0

    def add(self, data: bytes, table: pa.Table, first: Key, last: Key) -> None:
        self.upload.write(data)
        self.blocks.append(Block(self.size, len(data), len(table), first, last, table.nbytes))
        self.size += len(data)
