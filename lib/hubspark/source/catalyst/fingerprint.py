"""A plan as plain data that is the same in every session, with what it leaves unsaid."""

import json
import re
from dataclasses import dataclass
from typing import Any

from pyspark.sql import DataFrame

from hubspark.source.catalyst import nodes
from hubspark.source.catalyst.leaves import leaf_of
from hubspark.source.catalyst.nodes import Node, items, kind
from hubspark.source.frames import LEAF

_SELF_CONTAINED = {"Range", "OneRowRelation", "CTERelationRef", "UnionLoopRef"}
_PYTHON_FUNCTION = "org.apache.spark.sql.catalyst.expressions.PythonFuncExpression"
_TEMPORARY_VIEW = re.compile(r"_pyspark_[0-9a-f]{32}")
_SESSION_KEYS = {"createTime", "lastAccessTime", "jvmId", "__dataset_id", "__col_position"}


@dataclass(frozen=True)
class Fingerprint:
    tree: Any
    reads_clock: bool
    outside_data: list[str]  # kinds of leaf whose rows the tree does not hold
    functions: list[bytes]  # the pickles of its Python functions


def fingerprint(frame: DataFrame) -> Fingerprint:
    plan = nodes.analyzed(frame)
    reads, outside, functions = [], [], []
    for node in nodes.walk_with_subqueries(plan):
        if leaf := leaf_of(node):
            scan, narrowing = leaf.scan, leaf.narrowing
            reads.append([scan.selection.name, scan.first_rows, repr(narrowing.condition)])
            continue
        name = kind(node)
        if "UDTF" in str(node.simpleString(1)) or (
            node.children().isEmpty() and name not in _SELF_CONTAINED
        ):
            outside.append(name)
        for expression in items(node.expressions()):
            functions += _pickles(expression)
    tree = _Renumberer().visit(json.loads(_TEMPORARY_VIEW.sub("", plan.toJSON())))
    return Fingerprint([tree, reads], nodes.has_pattern(plan, "CURRENT_LIKE"), outside, functions)


def _pickles(expression: Node) -> list[bytes]:
    if not nodes.has_pattern(expression, "PYTHON_UDF"):
        return []
    parts = nodes.walk(expression)
    return [nodes.pickle_of(part) for part in parts if nodes.is_a(part, _PYTHON_FUNCTION)]


class _Renumberer:
    """Spark numbers attributes as a session goes on; here they count from 0."""

    def __init__(self) -> None:
        self.numbers: dict[tuple[str, int], int] = {}

    def visit(self, value: Any) -> Any:
        if isinstance(value, list):
            # Trees come flat. The two nodes after a read number its splits, which come and go.
            reads = [at for at, item in enumerate(value) if self._reads_an_input(item)]
            skipped = {at + step for at in reads for step in (1, 2)}
            return [self.visit(item) for at, item in enumerate(value) if at not in skipped]
        if not isinstance(value, dict):
            return value
        if self._reads_an_input(value):
            return {"input": self._used(value["output"])}
        value = {key: item for key, item in value.items() if key not in _SESSION_KEYS}
        if value.get("product-class", "").endswith(".ExprId"):
            return self._number("attribute", value["id"])
        if value.get("class", "").endswith(".NamedLambdaVariable"):
            del value["name"]
        for key in (
            {"id", "cteId"} & value.keys() if ".CTERelation" in value.get("class", "") else ()
        ):
            value[key] = self._number("table", value[key])
        return {key: self.visit(item) for key, item in value.items()}

    def _number(self, space: str, number: int) -> int:
        return self.numbers.setdefault((space, number), len(self.numbers))

    def _used(self, output: list[list[dict[str, Any]]]) -> list[Any]:
        """Only the columns that the plan names: a new one in the input changes nothing."""
        return [
            self.visit(a) for a in output if ("attribute", a[0]["exprId"]["id"]) in self.numbers
        ]

    @staticmethod
    def _reads_an_input(node: Any) -> bool:
        function = node.get("functionExpr") if isinstance(node, dict) else None
        return bool(function) and function[0].get("name", "").startswith(LEAF)  # type: ignore[index]
