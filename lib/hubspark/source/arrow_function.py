"""A job's `mapInArrow` function, called as Spark calls it, but next to our reader or writer.

Each trip through the JVM turns Arrow into rows and back, and takes a Python process of its own.
"""

import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from hubspark.errors import JobError
from hubspark.stored.spark_schemas import to_spark


@dataclass(frozen=True)
class ArrowFunction:
    command: bytes  # Spark's pickle of the function, as it was when the job used it, and its type
    takes: pa.Schema
    most_rows: int  # in a batch that it is given; 0 or less is any number

    def __call__(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        function, declared = pickle.loads(self.command)
        expected, checked = declared.simpleString(), None
        for batch in function(self._as_from_spark(batches)):
            if not isinstance(batch, pa.RecordBatch):
                kind = type(batch).__name__
                raise JobError(f"A mapInArrow function must yield RecordBatch, not {kind}.")
            if batch.schema != checked:
                found, checked = to_spark(batch.schema).simpleString(), batch.schema
                if found.lower() != expected.lower():
                    raise JobError(f"A mapInArrow function yields {found} and declares {expected}.")
            yield batch

    def _as_from_spark(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            step = self.most_rows if self.most_rows > 0 else max(len(batch), 1)
            for start in range(0, len(batch), step):
                # A copy, because code that reads buffers may count on arrays that begin at 0.
                columns = pa.concat_batches([batch.slice(start, step)]).columns
                yield pa.RecordBatch.from_arrays(columns, schema=self.takes)
