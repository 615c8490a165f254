"""Splits as they travel to workers, and the reading of one there."""

import base64
import pickle
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass

import pyarrow as pa

from hubspark.activity import Counter
from hubspark.errors import HubsparkError
from hubspark.formats.schemas import SchemaGrew
from hubspark.hub.traffic import traffic
from hubspark.source.reader import Batches, SplitReader
from hubspark.source.splits import Split

DAMAGED = "damaged_files"


class Outgrown(HubsparkError):
    """`SchemaGrew` as text, since nothing else gets from a failed task to the driver."""


class Rehearsal(HubsparkError):
    """A job that was only being planned asked for rows."""


@dataclass(frozen=True)
class Tasks:
    input_name: str
    reader: SplitReader
    splits: tuple[bytes, ...]  # each pickled alone, so that a task unpacks only its own
    counter: Counter
    rehearsal: bool
    restartable: bool

    @staticmethod
    def pack(splits: Sequence[Split]) -> tuple[bytes, ...]:
        return tuple(map(pickle.dumps, splits))

    def read(self, index: int) -> Batches:
        with self.read_each([index]) as each:
            yield from next(each)

    @contextmanager
    def read_each(self, indices: Sequence[int]) -> Iterator[Iterator[Iterator[pa.RecordBatch]]]:
        splits = [pickle.loads(self.splits[index]) for index in indices]
        with self._counted(), closing(self.reader.read_each(splits)) as each:
            yield each

    @contextmanager
    def _counted(self) -> Iterator[None]:
        if self.rehearsal:
            raise Rehearsal("The job runs an action.")
        before = traffic.bytes, traffic.rows, traffic.covered
        try:
            yield
        except SchemaGrew as grew:
            if not self.restartable:
                raise
            parts = self.input_name.encode(), grew.file.encode(), grew.schema.serialize()
            raise Outgrown(" ".join(base64.b64encode(part).decode() for part in parts)) from None
        finally:
            # Rows that were decoded ahead, beyond --limit, are no input.
            most_rows = before[1] + (self.reader.first_rows or traffic.rows)
            after = traffic.bytes, min(traffic.rows, most_rows), traffic.covered
            for key, old, new in zip(("bytes", "rows", "covered"), before, after, strict=True):
                self.counter.add(key, new - old)
            for path in self.reader.damaged:
                Counter(DAMAGED, self.counter.tally).add(path)
