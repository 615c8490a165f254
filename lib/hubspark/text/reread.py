"""Read a DataFrame twice: once to decide about each row, once to act on it. Its rows never move.

A row is known by its position: its partition, and its number in it. The decisions travel back to
the rows as one bitmap for each block of positions, with a checksum that proves that the second
read met the same texts in the same places.
"""

import contextlib
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

import hubspark
from hubspark.errors import InputError
from hubspark.text import arrays, frames

# The size of Spark's bitmaps.
BLOCK = 32_768

_STEP = r"(?m)^[\s:+*()\d-]*"
# After these steps of a plan, rows can come in another order each time.
_REORDERS = re.compile(
    _STEP + r"(Exchange|(Global|Collect)Limit|TakeOrdered|Cartesian|\w+Join .*\b(Inner|Cross)\b)"
)
# Spark cuts files by the number of cores, and reads the pieces largest first.
_READS_FILES = re.compile(_STEP + r"(FileScan|BatchScan (?!huggingface))")
# Spark numbers these rows on the driver, before it cuts them into partitions.
_IS_LOCAL = re.compile(_STEP + "LocalTableScan")


@dataclass(frozen=True)
class Rows:
    """`numbered` columns, with a `position` and a `check` on that position and the content."""

    df: DataFrame
    in_fixed_order: bool

    @classmethod
    def of(cls, docs: DataFrame, content: Sequence[Column]) -> "Rows":
        df = frames.numbered(docs)
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            df.explain()
        plan = printed.getvalue()
        if _REORDERS.search(plan) or _IS_LOCAL.search(plan):
            df = frames.checkpoint(hubspark.push_down(df))
        df = df.withColumn("position", F.monotonically_increasing_id())
        df = df.withColumn("check", F.xxhash64("position", *content))
        return cls(df, not (_REORDERS.search(plan) or _READS_FILES.search(plan)))

    def rank(self) -> Column:
        """What chooses among copies, before the position. It never depends on the workers."""
        if self.in_fixed_order:
            return F.lit(0)
        # As a string, since Spark does not hash maps.
        return F.xxhash64(F.struct(*self.df.columns[:-2]).cast("string"))

    def resolve(self, keepers: DataFrame, schema: StructType) -> DataFrame:
        """Given every row's `position`, `check` and `keeper`, leave the rows that keep themselves.

        If `schema` has a column more than the rows, leave them all and put the keeper there.
        """
        names, counter = schema.names, hubspark.counter("dedup")
        width = len(self.df.columns) - 2
        labelling = len(names) > width

        def apply_decisions(batches: frames.Batches) -> frames.Batches:
            reader = _BlockReader()
            for batch in batches:
                keeper = reader.keepers(batch)
                is_kept = keeper == arrays.numpy_of(batch["position"])
                counter.add("kept", int(is_kept.sum()))
                counter.add("duplicate", int((~is_kept).sum()))
                if labelling:
                    yield pa.record_batch([*batch.columns[:width], pa.array(keeper)], names)
                else:
                    yield pa.record_batch(batch.columns[:width], names).filter(is_kept)
            reader.close_block()

        blocks = F.broadcast(frames.checkpoint(_blocks(keepers, labelling)))
        joined = self.df.join(blocks, F.col("position") == F.col("block"), "left")
        # For a run of null lists, Spark's count of a batch's bytes takes quadratic time.
        return joined.withColumn("keepers", F.coalesce("keepers", F.array())).mapInArrow(
            apply_decisions, schema
        )


def _blocks(keepers: DataFrame, labelling: bool) -> DataFrame:
    place, is_copy = F.col("position") % BLOCK, F.col("keeper") != F.col("position")
    copies = F.collect_list(F.when(is_copy & F.lit(labelling), F.struct("position", "keeper")))
    bitmap = F.bitmap_construct_agg(F.when(is_copy, place))
    return keepers.groupBy((F.col("position") - place).alias("block")).agg(
        F.bit_xor("check").alias("checksum"),
        F.substring(bitmap, 1, (F.max(place) / 8 + 1).cast("int")).alias("copies"),
        F.sort_array(copies)["keeper"].alias("keepers"),
    )


class _BlockReader:
    """Follows a partition's rows. The first in each block carries the block's decisions."""

    def __init__(self) -> None:
        self.unexplained = 0
        self.keeper = np.zeros(0, np.int64)

    def keepers(self, batch: pa.RecordBatch) -> np.ndarray:
        """Each row's keeper; -1 for a copy, if the keepers were not sent."""
        place = arrays.numpy_of(batch["position"]) % BLOCK
        check, keeper = arrays.numpy_of(batch["check"]), np.empty_like(place)
        for start, stop in pairwise(np.union1d(np.flatnonzero(place == 0), [0, len(batch)])):
            if place[start] == 0:
                self.close_block()
                self._open_block(batch.slice(start, 1))
            self.unexplained ^= int(np.bitwise_xor.reduce(check[start:stop]))
            keeper[start:stop] = self.keeper[place[start:stop]]
        return keeper

    def _open_block(self, first_row: pa.RecordBatch) -> None:
        (block,) = first_row.select(["block", "checksum", "copies", "keepers"]).to_pylist()
        if block["block"] is None:
            raise _changed()
        bits = np.unpackbits(np.frombuffer(block["copies"], np.uint8), bitorder="little")
        self.keeper = block["block"] + np.arange(BLOCK)
        self.keeper[np.flatnonzero(bits)] = block["keepers"] or -1
        self.unexplained = block["checksum"]

    def close_block(self) -> None:
        if self.unexplained:
            raise _changed()


def _changed() -> InputError:
    return InputError(
        "Deduplication reads its input twice, and the second read gave other rows than the first. "
        "Remove what is random in it, or pass `hubspark.push_down(df).localCheckpoint()`."
    )
