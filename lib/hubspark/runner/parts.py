"""What of the runner goes to workers. Each of them imports this, so it stays light."""

import collections
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Protocol

import pyarrow as pa
from pyspark import AccumulatorParam, TaskContext

from hubspark.activity import Tally
from hubspark.source.arrow_function import ArrowFunction

FINISHING = 2  # parts at once


class Task(Protocol):
    def begin(self, batches: Iterable[pa.RecordBatch]) -> Callable[[], Any]:
        """Take a part's rows. What is returned gives the receipt, which counts its `rows`."""


@dataclass(frozen=True)
class Part:
    """Spark passes on an accumulator only from the attempt that counts."""

    task: Task
    schema: pa.Schema
    receipts: Any
    function: ArrowFunction | None = None  # still to be applied to the rows

    def run_in_turn(self, parts: Iterable[tuple[int, Iterable[pa.RecordBatch]]]) -> None:
        """Each part is worked on while those before it finish their uploads."""
        with ThreadPoolExecutor(FINISHING, "hubspark-finish") as pool:
            finishing: collections.deque[Future[Any]] = collections.deque()
            for number, batches in parts:
                finishing.append(pool.submit(self._begin(number, batches)))
                if len(finishing) > FINISHING:
                    finishing.popleft().result()
            for part in finishing:
                part.result()

    def run_and_yield_nothing(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        context = TaskContext.get()
        assert context is not None
        self._begin(context.partitionId(), batches)()
        yield from ()

    def _begin(self, number: int, batches: Iterable[pa.RecordBatch]) -> Callable[[], Any]:
        def conformed() -> Iterator[pa.RecordBatch]:
            for batch in self.function(batches) if self.function else batches:
                yield pa.RecordBatch.from_arrays(batch.columns, schema=self.schema)

        finish = self.task.begin(conformed())
        return lambda: self.receipts.add([(number, finish())])


class Appending(AccumulatorParam[Any]):
    def zero(self, value: Any) -> Any:
        return []

    def addInPlace(self, value1: Any, value2: Any) -> Any:
        value1.extend(value2)
        return value1


class Adding(AccumulatorParam[Tally]):
    def zero(self, value: Tally) -> Tally:
        return collections.Counter()

    def addInPlace(self, value1: Tally, value2: Tally) -> Tally:
        value1.update(value2)
        return value1
