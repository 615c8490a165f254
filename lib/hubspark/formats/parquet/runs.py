"""A few neighbouring row groups, read in two steps: the filter's columns, then the kept rows."""

import itertools
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from hubspark.formats.base import BATCH_BYTES, bounded
from hubspark.formats.conditions import columns_of
from hubspark.formats.masks import mask
from hubspark.formats.parquet import wide
from hubspark.formats.parquet.decoding import Group, decode, filter_rows, wide_leaves
from hubspark.formats.parquet.footer import damage_named
from hubspark.formats.parquet.page_index import PAGE_ROWS, step_through_pages, worth_stepping
from hubspark.formats.parquet.piece import Piece
from hubspark.formats.parquet.ranges import HELD_BYTES, Ranges, Span, size_of
from hubspark.formats.schemas import conform, needed_columns

RUN_BYTES = 64 << 20  # unpacked
RUN_GROUPS = 64
RUN_ROWS = 1 << 17
REQUEST_WEIGHT = 128 << 10  # what a request counts for in a budget, however little it asks for
WORTH_SIFTING = 32 << 10  # in a group: less is cheaper to fetch than to ask for separately
HELD_FOR_A_LIMIT = 8 << 20


def runs_of(piece: Piece) -> Iterator["Run"]:
    """At least one run, so that every piece has its turn."""
    groups, piece.groups = piece.groups, []
    run: list[Group] = []
    size = rows = done = 0
    for group in groups:
        unpacked = sum(chunk.unpacked for chunk in group.chunks.values())
        limit = piece.request.limit
        enough = limit is not None and rows >= max(limit, done // 4)
        full = len(run) == RUN_GROUPS or size + unpacked > RUN_BYTES or rows + group.rows > RUN_ROWS
        if run and (full or enough):
            yield Run(piece, run)
            run, size, rows, done = [], 0, 0, done + rows
        run.append(group)
        size, rows = size + unpacked, rows + group.rows
    yield Run(piece, run, piece.skipped_rows)


class Run:
    """Its public methods are called in their order here, each perhaps in another thread."""

    def __init__(self, piece: Piece, groups: list[Group], skipped_rows: int = 0) -> None:
        self.piece = piece
        self.rows = skipped_rows + sum(group.rows for group in groups)
        self.size = sum(group.size for group in groups)
        self._sifting = False
        self._groups = groups
        self._unpaged: list[tuple[Group, int]] = []  # each with a leaf
        self._error = piece.error
        self._batches: Iterator[pa.RecordBatch] = iter(())
        if not groups:
            return
        request = piece.request
        self._ranges = Ranges(piece.reader, piece.footer.tail)
        self._gap = min(max(self.size // len(groups) // 32, 16 << 10), 256 << 10)
        self._held = HELD_BYTES if request.limit is None else HELD_FOR_A_LIMIT
        self._columns, self._condition = needed_columns(request), request.condition
        self._tested = sorted(columns_of(request.condition))

    def fetch_tested(self) -> int:
        """Ask for the filter's columns alone, if that can spare more than it costs."""
        if not self._groups or not self._condition:
            return 0
        lanes = self._lanes(self._tested)
        tested = _total(lanes)
        others = _total(self._lanes(self._columns)) - tested
        if others <= max(tested, WORTH_SIFTING * len(self._groups)):
            return 0
        self._sifting = True
        return self._fetch(lanes + self._on_the_way())

    def sift(self) -> None:
        if self._sifting:
            with self._errors_deferred(), damage_named(self.piece.file):
                self._find_rows()

    def _find_rows(self) -> None:
        assert self._condition
        found = [mask(self._condition, batch) for batch in self._decode(self._tested)]
        keep = np.concatenate([_flags(part) for part in found])
        start = 0
        for group in self._groups:
            group.keep, start = keep[start : start + group.rows], start + group.rows
        self._groups = [group for group in self._groups if np.any(group.keep)]
        self._columns, self._condition = list(self.piece.request.columns), None
        self._ranges.forget_streamed()

    def _on_the_way(self) -> list[list[Span]]:
        """Small parts of the other columns that the requests for the filter's can bring along."""
        columns = self.piece.request.columns
        special = wide_leaves(self.piece.footer, self._groups, columns)
        leaves = self.piece.footer.leaves(columns)
        lanes = []
        for group in self._groups:
            chunks = [(leaf, group.chunks[leaf]) for leaf in leaves]
            parts = [(c.data_start if leaf in special else c.start, c.end) for leaf, c in chunks]
            small = [part for part in parts if part[1] - part[0] <= self._gap]
            lanes += [[part] for part in small] if size_of(small) <= group.size // 16 else []
        return lanes

    def plan_steps(self) -> int:
        if self._sifting and self._groups and self._groups[0].rows > PAGE_ROWS:
            leaves = wide_leaves(self.piece.footer, self._groups, self._columns)
            pairs = itertools.product(self._groups, leaves)
            self._unpaged = [pair for pair in pairs if worth_stepping(*pair)]
        return int(bool(self._unpaged))

    def step(self) -> None:
        with self._errors_deferred():
            for group, leaf in self._unpaged:
                step_through_pages(self.piece.reader, group, leaf)

    def fetch_kept(self) -> int:
        if not self._groups:
            return 0
        leaves = self.piece.footer.leaves(self._columns)
        kept = page = 0
        for group in self._groups:
            unpacked = sum(group.chunks[leaf].unpacked for leaf in leaves)
            kept += unpacked * group.kept() // group.rows
            page = max(page, unpacked * min(PAGE_ROWS, group.rows) // group.rows)
        lanes = self._lanes(self._columns, kept_only=True)
        return self._fetch(lanes) + min(kept, BATCH_BYTES // 2) + page * (page > BATCH_BYTES)

    def _fetch(self, lanes: list[list[Span]]) -> int:
        self._ranges.want(*lanes, gap=self._gap, held=self._held)
        return max(min(_total(lanes), self._held), REQUEST_WEIGHT * len(self._groups) * bool(lanes))

    def decode_first(self) -> None:
        """Decode the first batches, which after a selective filter are all."""
        first: list[pa.RecordBatch] = []
        rest, size = self._read() if self._groups else iter(()), 0
        self._batches = itertools.chain(first, rest)
        with self._errors_deferred():
            for batch in rest:
                first.append(batch)
                size += batch.get_total_buffer_size() + batch.num_rows
                if size >= BATCH_BYTES // 4:
                    break

    @contextmanager
    def _errors_deferred(self) -> Iterator[None]:
        """An error belongs to this run's place among the rows, not to whoever works ahead."""
        try:
            yield
        except Exception as error:
            self._error, self._groups = error, []

    def batches(self) -> Iterator[pa.RecordBatch]:
        batches, self._batches = self._batches, iter(())
        yield from batches
        if self._error:
            raise self._error

    def _read(self) -> Iterator[pa.RecordBatch]:
        output = list(self.piece.request.columns)
        with damage_named(self.piece.file):
            for batch in self._decode(self._columns):
                if self._condition:
                    batch = filter_rows(batch.select(output), mask(self._condition, batch))
                if batch.num_rows:
                    yield from bounded(batch)
        del self._ranges

    def _decode(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        for batch in decode(self.piece.footer, self._ranges, self._groups, columns):
            yield conform(batch, self.piece.request, columns, self.piece.file.path)

    def _lanes(self, columns: Collection[str], kept_only: bool = False) -> list[list[Span]]:
        """The bytes of each chunk."""
        footer = self.piece.footer
        special = wide_leaves(footer, self._groups, columns) if kept_only else ()
        lanes = []
        for leaf in footer.leaves(columns):
            for group in self._groups:
                chunk = group.chunks[leaf]
                if leaf in special:
                    lanes.append(wide.likely_spans(chunk, group.kept_rows(), group.rows))
                else:
                    lanes.append([(chunk.start, chunk.end)])
        return lanes


def _total(lanes: Iterable[list[Span]]) -> int:
    return sum(map(size_of, lanes))


def _flags(found: pa.BooleanArray) -> np.ndarray:
    """True where true, and not null. Arrow's own `to_numpy` would import pandas."""
    valid, values = found.buffers()
    bits = np.frombuffer(values, np.uint8, (found.offset + len(found) + 7) // 8)
    if valid is not None:
        bits = bits & np.frombuffer(valid, np.uint8, len(bits))
    return np.unpackbits(bits, bitorder="little")[found.offset :][: len(found)].view(bool)
