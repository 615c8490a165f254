"""Fetching only the columns and rows that a DataFrame needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from py4j.protocol import Py4JError
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame

from hubspark import activity
from hubspark.source.arrow_function import ArrowFunction
from hubspark.source.catalyst import nodes, shapes
from hubspark.source.catalyst.rewrite import Read, rewrite
from hubspark.source.splits import Split
from hubspark.stored.spark_schemas import to_arrow

PLAN_HIDDEN = "Spark Connect hides the plan, so every column and row is fetched."
# Other values change how Spark calls a function.
_USUAL_ARROW = {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.execution.arrow.useLargeVarTypes": "false",
    "spark.sql.pyspark.udf.profiler": None,
}


def push_down(frame: DataFrame) -> DataFrame:
    """The same rows, reading no more of each input than they need.

    hubspark does this to what a job returns. Call it yourself before an action or a cache.
    """
    if running := activity.current():
        running.pushed_down = True
    if not nodes.reachable(frame):
        activity.note(PLAN_HIDDEN)
        return frame
    return Query.of(frame).frame()


@dataclass(frozen=True)
class Query:
    """A DataFrame's optimized plan, ready to be run on all of its input or on some splits."""

    original: DataFrame
    plan: nodes.Node

    @classmethod
    def of(cls, frame: DataFrame) -> "Query":
        plan = nodes.optimized(frame)
        if shapes.caches_a_whole_input(nodes.analyzed(frame), plan):
            activity.note(
                "A cached DataFrame holds all that it was given. "
                "Cache `hubspark.push_down(df)` to fetch only the columns and rows of `df`."
            )
        return cls(frame, plan)

    @cached_property
    def reads(self) -> list[Read]:
        found: list[Read] = []
        try:
            rewrite(self.plan, found.append)
        except Py4JError as error:
            _note_unchanged(error)
            return []
        return found

    @cached_property
    def row_by_row(self) -> bool:
        return len(self.reads) == 1 and shapes.is_row_by_row(self.plan)

    @cached_property
    def direct_columns(self) -> list[str] | None:
        """The input's columns that make up the result, if its reader alone can produce it."""
        exact = len(self.reads) == 1 and self.reads[0].exact
        return shapes.bare_columns(self.plan) if exact else None

    def below_function(self) -> "tuple[Query, ArrowFunction] | None":
        """For a plan that ends in `mapInArrow`: the plan below, and the function."""
        if not (self.reads and shapes.ends_in_arrow_function(self.plan)):
            return None
        spark = self.original.sparkSession
        if any(spark.conf.get(key, value) != value for key, value in _USUAL_ARROW.items()):
            return None
        below = nodes.as_frame(self.plan.child(), spark)
        most_rows = int(str(spark.conf.get("spark.sql.execution.arrow.maxRecordsPerBatch")))
        command = nodes.pickle_of(self.plan.functionExpr())
        function = ArrowFunction(command, to_arrow(below.schema.toNullable()), most_rows)
        return (Query(below, self.plan.child()), function) if below.columns else None

    def below_limit(self) -> "tuple[Query, int] | None":
        """For LIMIT on a row-by-row plan: that plan, and the number of rows."""
        plan, rows = shapes.top_limit(self.plan)
        if rows is None or not self.reads or not shapes.is_row_by_row(plan, under_limit=True):
            return None
        return Query(self.original, plan), rows

    def frame(self, splits: Sequence[Split] | None = None, limit: int | None = None) -> DataFrame:
        """A row-by-row plan may be given `splits`, and a `limit` on the rows of each."""
        if not self.reads:
            return self.original
        spark, plan = self.original.sparkSession, self.plan
        try:
            if limit is not None:
                whole = nodes.as_frame(plan, spark)
                plan = nodes.analyzed(nodes.first_of_each_partition(whole, limit))
            narrowed = nodes.as_frame(rewrite(plan, lambda r: r.leaf.frame(spark, splits)), spark)
        except (Py4JError, AnalysisException) as error:
            if splits is not None:
                raise
            _note_unchanged(error)
            return self.original
        names = self.original.columns
        return narrowed if narrowed.columns == names else narrowed.toDF(*names)


def _note_unchanged(error: Exception) -> None:
    cause = str(error).partition("\n")[0][:200]
    activity.note(f"This plan runs without push-down, which does not recognize it: {cause}")
