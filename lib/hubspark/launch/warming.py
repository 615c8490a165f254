"""Parts of Spark's start, moved to a core that would be idle."""

import threading
from contextlib import suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pyspark import SparkContext

WAKING = "hubspark-waking"
_SIMPLE_TRACEBACKS = "spark.sql.execution.pyspark.udf.simplifiedTraceback.enabled"


def prepare_sql_meanwhile(jvm: Any) -> None:
    def prepare() -> None:
        with suppress(Exception):  # the JVM has been stopped, or its Spark lacks a part
            prepare_sql(jvm)

    threading.Thread(target=prepare, daemon=True).start()


def prepare_sql(jvm: Any) -> None:
    """Do what a session's start would do only after that of its SparkContext.

    Only parts that lead to no other class of SQL's: those need each other, and could deadlock.
    """
    jvm.scala.reflect.runtime.package.universe()
    jvm.org.apache.spark.SparkThrowableHelper.errorReader()
    for grammar in ("SqlBaseLexer", "SqlBaseParser"):
        jvm.java.lang.Class.forName(f"org.apache.spark.sql.catalyst.parser.{grammar}")


def wake_workers(context: "SparkContext") -> None:
    """An empty task that nobody waits for, so that Python starts while the driver plans."""
    # Workers are pooled by their environment, and only this sets a DataFrame's apart from an RDD's.
    if context.getConf().get(_SIMPLE_TRACEBACKS, "true").lower() == "true":
        context.environment["SPARK_SIMPLIFIED_TRACEBACK"] = "1"
    context.setJobGroup(WAKING, "Start a Python worker")
    context.parallelize([], 1).mapPartitions(iter)._jrdd.countAsync()
    context._jsc.clearJobGroup()
