"""Running the writer's task on each part of a result, and collecting receipts as they come."""

import math
import threading
import uuid
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa

from hubspark.errors import JobError
from hubspark.runner.parts import Appending, Part, Task
from hubspark.source.pushdown import Query
from hubspark.source.splits import Split, deal

Done = Callable[[int, Any], None]  # with a part's number and its receipt
WAVE_GROWTH = 4


@dataclass(frozen=True)
class Computation:
    query: Query
    schema: pa.Schema
    planned: Callable[[Sequence[Split]], None] = lambda splits: None  # for the progress bar

    def __call__(self, task: Task, done: Done, splits: Sequence[Split] | None = None) -> None:
        if limited := self.query.below_limit():
            self._in_waves(*limited, task, done)
            return
        whole = [split for read in self.query.reads for split in read.leaf.scan.splits]
        self.planned(whole if splits is None else splits)
        self._run(self.query, task, done, splits)

    def scatter(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        context = self.query.original.sparkSession.sparkContext
        return context.parallelize(items, max(len(items), 1)).map(function).collect()

    def _in_waves(self, query: Query, wanted: int, task: Task, done: Done) -> None:
        """Take the first rows from as few splits as will do: Spark would open them all.

        Each split of a wave may give all that is still wanted. The one that overshoots is done
        again with the exact number, and the receipts after it are dropped.
        """
        splits = query.reads[0].leaf.scan.splits
        part, taken, width = 0, 0, 1
        while taken < wanted and part < len(splits):
            wave: dict[int, Any] = {}
            self._run(query, task, wave.__setitem__, splits[part : part + width], wanted - taken)
            for _, receipt in sorted(wave.items()):
                if taken + receipt.rows > wanted or taken == wanted:
                    width = 1
                    break
                done(part, receipt)
                part, taken = part + 1, taken + receipt.rows
            else:
                likely = (wanted - taken) * part / taken if taken else math.inf
                width = max(1, math.ceil(min(likely, part * WAVE_GROWTH)))

    def _run(
        self,
        query: Query,
        task: Task,
        done: Done,
        splits: Sequence[Split] | None,
        limit: int | None = None,
    ) -> None:
        if splits is not None and not splits:
            return
        spark = query.original.sparkSession
        receipts: deque[tuple[int, Any]] = deque()
        part = Part(task, self.schema, spark.sparkContext.accumulator(receipts, Appending()))
        action = _action(query, part, splits, limit)
        delivered: set[int] = set()

        def deliver() -> None:
            while receipts:
                receipt = receipts.popleft()
                if receipt[0] not in delivered:
                    delivered.add(receipt[0])
                    done(*receipt)

        _run_job(spark.sparkContext, action, deliver)
        if splits is not None and len(delivered) != len(splits):
            raise JobError(f"Spark reported {len(delivered)} of {len(splits)} finished tasks.")


def _action(
    query: Query, part: Part, splits: Sequence[Split] | None, limit: int | None
) -> Callable[[], object]:
    """What makes Spark run every part, with as few rows as can be passing through the JVM."""
    spark = query.original.sparkSession
    if limit is None and (below := query.below_function()):
        query, part = below[0], replace(part, function=below[1])
    if (columns := query.direct_columns) is None:
        frame = query.frame(splits, limit)
        # Names with dots, or equal but for case, would confuse mapInArrow.
        numbered = frame.toDF(*(f"c{index}" for index in range(len(frame.columns))))
        return numbered.mapInArrow(part.run_and_yield_nothing, "nothing int").collect
    leaf = query.reads[0].leaf.limited(limit)
    tasks = leaf.tasks(splits)

    def direct(numbers: list[int]) -> None:
        with tasks.read_each(numbers) as each:
            selected = ((batch.select(columns) for batch in rows) for rows in each)
            part.run_in_turn(zip(numbers, selected, strict=True))

    if part.function:  # it may be slow, or count on a partition for each split
        hands = [[number] for number in range(len(tasks.splits))]
    else:
        hands = deal(leaf.hand_sizes(spark, leaf.scan.splits if splits is None else splits))
    return partial(spark.sparkContext.parallelize(hands, max(len(hands), 1)).foreach, direct)


def _run_job(context: Any, action: Callable[[], object], meanwhile: Callable[[], None]) -> None:
    """Run an action in a thread of its own, so that this one can checkpoint and be interrupted."""
    tag = f"hubspark-{uuid.uuid4().hex}"
    outcome: Future[object] = Future()
    inherited = context._jsc.sc().getLocalProperties().clone()

    def run() -> None:
        try:
            context._jsc.sc().setLocalProperties(inherited)
            context.addJobTag(tag)
            context.setInterruptOnCancel(True)
            outcome.set_result(action())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        while wait([outcome], timeout=0.1).not_done:
            meanwhile()
        meanwhile()
        outcome.result()
    finally:
        if not outcome.done():
            context.cancelJobsWithTag(tag)
