"""What a worker does with a split: its files' rows, with the columns that their paths supply."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import chain, compress, groupby, islice

import pyarrow as pa

from hubspark.errors import DamagedFileError
from hubspark.formats.base import Format, Request
from hubspark.formats.conditions import And, Condition, columns_of, with_columns_of
from hubspark.formats.masks import mask
from hubspark.hub.traffic import traffic
from hubspark.source.splits import Piece, Split

Batches = Generator[pa.RecordBatch, None, None]
EachPiece = Generator[Batches, None, None]


@dataclass(frozen=True)
class Narrowing:
    """The part of an input that one place in a plan needs."""

    columns: tuple[str, ...]
    condition: Condition | None = None
    limit: int | None = None  # matching rows in each split


@dataclass(frozen=True)
class SplitReader:
    format: Format
    file_schema: pa.Schema  # every column that a file may hold
    schema: pa.Schema
    narrowing: Narrowing
    first_rows: int | None = None
    skip_damaged: bool = False
    damaged: set[str] = field(default_factory=set, compare=False)  # skipped so far

    def read(self, split: Split) -> Batches:
        columns, condition = self.narrowing.columns, self.narrowing.condition
        if self.first_rows is None:
            batches = _joined(self._each_piece(split, self.narrowing))
        else:  # the input is cut short before it is filtered
            whole = Narrowing(with_columns_of(condition, columns), limit=self.first_rows)
            rows = first(self.first_rows, _joined(self._each_piece(split, whole)))
            batches = _filtered(rows, condition, columns)
        return first(self.narrowing.limit, batches)

    def read_each(self, splits: Sequence[Split]) -> Generator[Iterator[pa.RecordBatch], None, None]:
        """Each split's rows, to be taken in turn. The next is fetched while one is decoded."""
        if self.first_rows is not None or self.narrowing.limit is not None:
            yield from map(self.read, splits)
            return
        with closing(self._each_piece(tuple(chain(*splits)), self.narrowing)) as pieces:
            for split in splits:
                yield (rows := chain.from_iterable(islice(pieces, len(split))))
                deque(rows, 0)  # what the taker has left is no part of the next split

    def may_match(self, piece: Piece) -> bool:
        """False if the columns that the file's path supplies already rule out its rows."""
        terms, known = _conjuncts(self.narrowing.condition), piece.entry.constants.keys()
        on_path = _all([term for term in terms if columns_of(term) <= known])
        return on_path is None or mask(on_path, self._constants(piece)).true_count > 0

    def _each_piece(self, pieces: Split, narrowing: Narrowing) -> EachPiece:
        # A partition column may come from the path of one file, and lie inside the next.
        for from_path, alike in groupby(pieces, lambda piece: set(piece.entry.constants)):
            yield from self._alike(list(alike), from_path, narrowing)

    def _alike(self, pieces: list[Piece], from_path: set[str], narrowing: Narrowing) -> EachPiece:
        terms = _conjuncts(narrowing.condition)
        on_file = _all([term for term in terms if not columns_of(term) & from_path])
        others = _all([term for term in terms if columns_of(term) & from_path])
        columns = with_columns_of(others, narrowing.columns)
        from_file = tuple(name for name in columns if name not in from_path)
        supplied = frozenset(from_path.intersection(self.file_schema.names))
        request = Request(
            self.file_schema, from_file, on_file, limit=narrowing.limit, supplied=supplied
        )
        wanted = [narrowing.condition is None or self.may_match(piece) for piece in pieces]
        requests = [
            (piece.entry.file, replace(request, start=piece.start, end=piece.end))
            for piece in compress(pieces, wanted)
        ]
        with closing(self.format.read_each(requests)) as files:
            for piece, is_wanted in zip(pieces, wanted, strict=True):
                whole = self._with_constants(next(files), piece, columns) if is_wanted else ()
                yield self._accounted(_filtered(whole, others, narrowing.columns), piece)

    def _accounted(self, batches: Batches, piece: Piece) -> Batches:
        covered = traffic.covered
        try:
            yield from batches
        except DamagedFileError:
            if not self.skip_damaged:
                raise
            self.damaged.add(piece.entry.file.path)
        traffic.add(covered=max(0, covered + piece.size - traffic.covered))

    def _with_constants(
        self, batches: Iterable[pa.RecordBatch], piece: Piece, columns: tuple[str, ...]
    ) -> Batches:
        names = [name for name in columns if name in piece.entry.constants]
        constants = self._constants(piece) if names else {}
        for batch in batches:
            for name in names:
                values = pa.repeat(constants[name][0], batch.num_rows)
                batch = batch.append_column(self.schema.field(name), values)
            yield batch

    def _constants(self, piece: Piece) -> pa.RecordBatch:
        schema = pa.schema(map(self.schema.field, piece.entry.constants))
        return pa.RecordBatch.from_pylist([piece.entry.constants], schema)


def first(rows: int | None, batches: Batches) -> Batches:
    """Stop after so many rows, and end the download."""
    with closing(batches):
        if rows is None:
            yield from batches
            return
        while rows > 0 and (batch := next(batches, None)) is not None:
            yield batch.slice(0, min(rows, batch.num_rows))
            rows -= batch.num_rows


def _joined(pieces: EachPiece) -> Batches:
    with closing(pieces):
        for batches in pieces:
            yield from batches


def _filtered(
    batches: Iterable[pa.RecordBatch], condition: Condition | None, columns: tuple[str, ...]
) -> Batches:
    for batch in batches:
        if condition is not None:
            batch = batch.filter(mask(condition, batch))
        if batch.num_rows:
            yield batch.select(columns)


def _conjuncts(condition: Condition | None) -> list[Condition]:
    if isinstance(condition, And):
        return [part for term in condition.terms for part in _conjuncts(term)]
    return [] if condition is None else [condition]


def _all(terms: list[Condition]) -> Condition | None:
    return And(tuple(terms)) if len(terms) > 1 else next(iter(terms), None)
