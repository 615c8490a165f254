"""What of the runner goes to workers. Each of them imports this, so it stays light."""

import collections
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyspark import AccumulatorParam, TaskContext

from hubspark.activity import Tally

Task = Callable[[Iterator[pa.RecordBatch]], Any]
PARTS_AT_ONCE = 2  # in one task: the one that is read, and the one that is still uploading


@dataclass(frozen=True)
class Part:
    """Spark passes on an accumulator only from the attempt that counts."""

    task: Task
    schema: pa.Schema
    receipts: Any

    def run(self, number: int, batches: Iterable[pa.RecordBatch]) -> None:
        rows = 0

        def conformed() -> Iterator[pa.RecordBatch]:
            nonlocal rows
            for batch in batches:
                rows += batch.num_rows
                yield pa.RecordBatch.from_arrays(batch.columns, schema=self.schema)

        receipt = self.task(conformed())
        self.receipts.add([(number, rows, receipt)])

    def run_in_turn(self, parts: Iterable[tuple[int, Iterable[pa.RecordBatch]]]) -> None:
        """Each part begins when the one before has its last row, and works while that uploads."""
        begun: list[Future[None]] = []
        was_read, failed = threading.Semaphore(0), threading.Event()

        def run(number: int, batches: Iterable[pa.RecordBatch]) -> None:
            def announced() -> Iterator[pa.RecordBatch]:
                yield from batches
                was_read.release()

            try:
                self.run(number, announced())
            except BaseException:
                failed.set()
                was_read.release()
                raise

        with ThreadPoolExecutor(PARTS_AT_ONCE, "hubspark-part") as pool:
            for number, batches in parts:
                begun.append(pool.submit(run, number, batches))
                was_read.acquire()
                if failed.is_set():
                    break
        for part in begun:
            part.result()

    def run_and_yield_nothing(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        context = TaskContext.get()
        assert context is not None
        self.run(context.partitionId(), batches)
        yield from ()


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
