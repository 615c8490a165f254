"""Starting the Python workers while the driver is still planning."""

from pyspark.sql import SparkSession

from hubspark.processes import is_local
from hubspark.source.catalyst import nodes

_SHORT_TRACEBACKS = "spark.sql.execution.pyspark.udf.simplifiedTraceback.enabled"


def wake_workers(spark: SparkSession) -> None:
    """Give a new Spark on this machine an empty task, and do not wait for it."""
    context = spark.sparkContext
    if not is_local(context.master) or nodes.jobs_started(spark):
        return
    # Workers are pooled by their environment, and only this sets a DataFrame's apart from an RDD's.
    if spark.conf.get(_SHORT_TRACEBACKS) == "true":
        context.environment["SPARK_SIMPLIFIED_TRACEBACK"] = "1"
    context.parallelize([], 1).mapPartitions(iter)._jrdd.countAsync()
