"""Reading and rebuilding Catalyst's trees through py4j."""

from collections.abc import Iterable, Iterator
from typing import Any

from pyspark import SparkContext
from pyspark.sql import DataFrame, SparkSession

Node = Any  # a JVM object: a plan or an expression


def reachable(frame: DataFrame | SparkSession) -> bool:
    """Spark Connect keeps its plans on the server."""
    return ".connect." not in type(frame).__module__


def analyzed(frame: DataFrame) -> Node:
    return frame._jdf.queryExecution().analyzed()


def optimized(frame: DataFrame) -> Node:
    return frame._jdf.queryExecution().optimizedPlan()


def as_frame(plan: Node, spark: SparkSession) -> DataFrame:
    dataset = java_class("org.apache.spark.sql.classic.Dataset")
    return DataFrame(dataset.ofRows(spark._jsparkSession, plan), spark)


def first_of_each_partition(frame: DataFrame, rows: int) -> DataFrame:
    return as_frame(analyzed(frame.limit(rows)).child(), frame.sparkSession)


def jobs_started(spark: SparkSession) -> int:
    return int(spark.sparkContext._jsc.sc().dagScheduler().numTotalJobs())


def kind(node: Node) -> str:
    return str(node.nodeName())


def items(sequence: Node) -> list[Node]:
    return [sequence.apply(index) for index in range(sequence.size())]


def sequence(nodes: Iterable[Node]) -> Node:
    return java_class("org.apache.spark.api.python.PythonUtils").toSeq(list(nodes))


def attribute_id(attribute: Node) -> int:
    return int(attribute.exprId().id())


def referenced(node: Node) -> set[int]:
    return set(map(attribute_id, items(node.references().toSeq())))


def walk(node: Node) -> Iterator[Node]:
    yield node
    for child in items(node.children()):
        yield from walk(child)


def walk_with_subqueries(plan: Node) -> Iterator[Node]:
    for root in (plan, *items(plan.subqueriesAll())):
        yield from walk(root)


def has_pattern(node: Node, pattern: str) -> bool:
    patterns = java_class("org.apache.spark.sql.catalyst.trees.TreePattern")
    return bool(node.containsPattern(getattr(patterns, pattern)()))


def is_a(value: Any, class_name: str) -> bool:
    from py4j.java_gateway import JavaObject, is_instance_of

    return isinstance(value, JavaObject) and is_instance_of(
        SparkContext._gateway, value, class_name
    )


def copy_with(node: Node, arguments: list[Any]) -> Node:
    gateway: Any = SparkContext._gateway
    array = gateway.new_array(gateway.jvm.java.lang.Object, len(arguments))
    for index, argument in enumerate(arguments):
        array[index] = argument
    return node.makeCopy(array)


def java_class(name: str) -> Any:
    return getattr(SparkContext._jvm, name)


def pickle_of(python_function: Node) -> bytes:
    byte = java_class("scala.reflect.ClassTag").Byte()
    return bytes(python_function.func().command().toArray(byte))


def calls_python(plan: Node, besides: int) -> bool:
    """Whether more nodes than the `besides` that read inputs run Python."""
    names = map(kind, walk_with_subqueries(plan))
    return (
        sum(any(word in name for word in ("Python", "Arrow", "Pandas")) for name in names) > besides
    )
