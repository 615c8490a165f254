"""Parquet files, read as one pipeline: footers, then the filter's columns, then the kept rows."""

import itertools
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from operator import attrgetter

import pyarrow as pa

from hubspark.formats.base import Format, Inspection, Request
from hubspark.formats.parquet.footer import Footer, damage_named
from hubspark.formats.parquet.piece import Piece
from hubspark.formats.parquet.runs import Run, runs_of
from hubspark.formats.parquet.stages import MOST_ITEMS, Stage
from hubspark.hub.download import open_file
from hubspark.hub.files import File
from hubspark.hub.traffic import traffic

_open = Stage(Piece.opening_bytes, Piece.open, budget=64 << 20, threads=MOST_ITEMS)
_sift = Stage(Run.fetch_tested, Run.sift, budget=32 << 20)
_step = Stage(Run.plan_steps, Run.step, budget=24, threads=24)
# Each thread that decodes has a heap of its own. A few bridge the wait for a page cut too short.
_read = Stage(Run.fetch_kept, Run.decode_first, budget=144 << 20, threads=3)


class Parquet(Format):
    name = "parquet"

    def splittable(self, file: File) -> bool:
        return file.size is not None

    def inspect(self, file: File) -> Inspection:
        with open_file(file) as reader:
            footer = Footer(file, reader, whole_file=0)
        with damage_named(file):
            rows = sum(group.num_rows for group in footer.groups())
            return Inspection(footer.schema, rows, footer.column_bytes())

    def read(self, file: File, request: Request) -> Generator[pa.RecordBatch, None, None]:
        with closing(self.read_each([(file, request)])) as pieces:
            yield from next(pieces)

    def read_each(
        self, pieces: Sequence[tuple[File, Request]]
    ) -> Generator[Iterator[pa.RecordBatch], None, None]:
        gently = any(request.limit is not None for _, request in pieces)
        under_way: set[Piece] = set()

        def unopened() -> Iterator[Piece]:
            for file, request in pieces:
                under_way.add(piece := Piece(file, request))
                yield piece

        opened = _open(unopened(), gently)
        sifted = _sift(itertools.chain.from_iterable(map(runs_of, opened)), gently)
        located = _step(sifted, gently)
        begun = _read(located, gently)
        try:
            for piece, own_runs in itertools.groupby(begun, attrgetter("piece")):
                yield _batches(piece, own_runs)
                piece.close()
                under_way.remove(piece)
        finally:
            for step in (begun, located, sifted, opened):
                step.close()
            for piece in under_way:
                piece.close()


def _batches(piece: Piece, runs: Iterable[Run]) -> Iterator[pa.RecordBatch]:
    uncovered = (piece.request.end or piece.file.size or 0) - piece.request.start
    for run in runs:
        covered = min(run.size, uncovered)  # the last row group may reach beyond the piece
        uncovered -= covered
        traffic.add(rows=run.rows, covered=covered)
        yield from run.batches()
