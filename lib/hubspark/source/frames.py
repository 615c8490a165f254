"""A scan as a DataFrame: one row for each split, which `mapInArrow` turns into the split's rows.

A Python data source would do the same, but it plans in three further Python processes, reports
no size and cannot count what it reads.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from hubspark import activity
from hubspark.formats.conditions import with_columns_of
from hubspark.processes import is_local
from hubspark.source.catalyst import nodes
from hubspark.source.reader import Narrowing
from hubspark.source.scan import Scan, with_shared_files_signed
from hubspark.source.splits import Split, hand_sizes
from hubspark.source.tasks import Tasks
from hubspark.stored.spark_schemas import to_spark

LEAF = "huggingface_scan_"
_PLACEHOLDER = pa.schema([("row", pa.bool_())])  # Spark cannot count rows that have no column
_numbers = itertools.count()
_leaves: dict[str, "Leaf"] = {}


@dataclass(frozen=True)
class Leaf:
    """One read of an input in a plan."""

    scan: Scan
    narrowing: Narrowing
    narrowed: bool = False
    pooled: bool = False  # its splits may share partitions

    @classmethod
    def whole(cls, scan: Scan) -> "Leaf":
        return cls(scan, Narrowing(tuple(scan.schema.names)))

    @classmethod
    def named(cls, function_name: str) -> "Leaf | None":
        return _leaves.get(function_name)

    def limited(self, rows: int | None) -> "Leaf":
        limits = [limit for limit in (rows, self.narrowing.limit) if limit is not None]
        return replace(self, narrowing=replace(self.narrowing, limit=min(limits, default=None)))

    def tasks(self, splits: Sequence[Split] | None = None, *, signed: bool = True) -> Tasks:
        splits = self.scan.splits if splits is None else splits
        running = activity.current()
        return Tasks(
            self.scan.selection.name,
            self.scan.reader(self.narrowing),
            Tasks.pack(with_shared_files_signed(splits) if signed else splits),
            activity.counter(activity.READ),
            rehearsal=bool(running and running.rehearsal),
            restartable=bool(running and running.restartable),
        )

    def hand_sizes(self, spark: SparkSession, splits: Sequence[Split]) -> list[int]:
        """A task takes several splits, since it begins and ends by waiting."""
        context = spark.sparkContext
        # A cluster does not tell how many tasks it will come to run at once.
        slots = context.defaultParallelism if is_local(context.master) else max(len(splits), 1)
        return hand_sizes(splits, slots, self.fetched_share)

    @property
    def fetched_share(self) -> float:
        """Of the input's bytes, at most, by the files that were inspected."""
        needed = with_columns_of(self.narrowing.condition, self.narrowing.columns)
        measured = [(f, seen.column_bytes) for f, seen in self.scan.inspected if seen.column_bytes]
        unread = sum(n for _, sizes in measured for name, n in sizes.items() if name not in needed)
        return 1 - unread / max(sum(file.size or 0 for file, _ in measured), 1)

    def frame(self, spark: SparkSession, splits: Sequence[Split] | None = None) -> DataFrame:
        if self.pooled:
            each = self.scan.splits if splits is None else splits
            in_order = iter(each)  # so that `first` and `collect_list` meet the rows as ever
            sizes = self.hand_sizes(spark, each)
            splits = [sum(itertools.islice(in_order, size), ()) for size in sizes]
        # A leaf that was not narrowed is usually replaced before it runs.
        tasks = self.tasks(splits, signed=self.narrowed)
        count = len(tasks.splits)
        schema = pa.schema(map(self.scan.schema.field, self.narrowing.columns)) or _PLACEHOLDER
        # Spark sizes a range at 8 bytes a number, and picks joins by that size.
        stride = max(1, self.scan.size // 8 // max(count, 1))
        counting = not self.narrowing.columns

        def read(firsts: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for first in [number for batch in firsts for number in batch[0].to_pylist()]:
                for batch in tasks.read(first // stride):
                    blank = counting and [pa.nulls(batch.num_rows, pa.bool_())]
                    yield pa.record_batch(blank, _PLACEHOLDER) if blank else batch

        read.__name__ = f"{LEAF}{next(_numbers)}"
        _leaves[read.__name__] = self
        numbers = spark.range(0, count * stride, 1, max(count, 1))
        return nodes.first_of_each_partition(numbers, 1).mapInArrow(read, to_spark(schema))
