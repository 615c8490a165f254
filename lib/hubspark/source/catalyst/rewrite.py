"""Finding what a plan needs of each input, and putting narrower reads in their places.

Spark gives a Python source no column pruning, and its filter push-down shares one filter among
all uses of a DataFrame, which loses rows. So each use gets a read of its own here. Spark's
filters and limits stay above the reads.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from pyspark.sql import DataFrame

from hubspark.formats.conditions import And
from hubspark.source.catalyst import nodes
from hubspark.source.catalyst.leaves import leaf_of
from hubspark.source.catalyst.nodes import Node, attribute_id, items, kind
from hubspark.source.catalyst.predicates import Translation, translate
from hubspark.source.frames import Leaf
from hubspark.source.reader import Narrowing

_EXPRESSIONS = "org.apache.spark.sql.catalyst.expressions"


@dataclass(frozen=True)
class Read:
    leaf: Leaf  # narrowed
    exact: bool  # it returns just the rows that the filter above it keeps


@dataclass(frozen=True)
class _Demand:
    """What the nodes above ask of a node."""

    attributes: set[int] | None = None  # None is all
    filter: Node = None  # an expression that sits directly above
    limit: int | None = None  # rows of each partition
    total_limit: int | None = None
    applied: set[str] = field(default_factory=set)  # the kinds of limit that the read took over
    pooled: bool = False  # an aggregate takes the rows, and nothing sees their partitions


def rewrite(plan: Node, replacement: Callable[[Read], DataFrame | None]) -> Node:
    """The plan with each read of an input replaced, where `replacement` gives a DataFrame."""
    return _Rewriter(replacement).plan(plan, _Demand())


@dataclass(frozen=True)
class _Rewriter:
    replacement: Callable[[Read], DataFrame | None]

    def plan(self, node: Node, demand: _Demand) -> Node:
        if leaf := leaf_of(node):
            return self._leaf(node, leaf, demand)
        below = _demand_below(node, demand)
        children = [self.plan(child, below) for child in items(node.children())]
        if children:
            node = node.withNewChildren(nodes.sequence(children))
        if kind(node) in below.applied:
            node = _slackened(node)
        if not node.subqueries().isEmpty():
            arguments = [node.productElement(index) for index in range(node.productArity())]
            node = nodes.copy_with(node, [self._within(argument) for argument in arguments])
        return node

    def _within(self, value: Any) -> Any:
        """Rewrite the subqueries in one of a node's arguments."""
        if nodes.is_a(value, "scala.collection.immutable.Seq"):
            return nodes.sequence(map(self._within, items(value)))
        if nodes.is_a(value, "scala.Some"):
            return nodes.java_class("scala.Some")(self._within(value.get()))
        if nodes.is_a(value, f"{_EXPRESSIONS}.SubqueryExpression"):
            return value.withNewPlan(self.plan(value.plan(), _Demand()))
        if nodes.is_a(value, f"{_EXPRESSIONS}.Expression") and nodes.has_pattern(
            value, "PLAN_EXPRESSION"
        ):
            return value.withNewChildren(self._within(value.children().toList()))
        return value

    def _leaf(self, node: Node, leaf: Leaf, demand: _Demand) -> Node:
        output = [(attribute, attribute_id(attribute)) for attribute in items(node.output())]
        named = list(zip(output, leaf.narrowing.columns, strict=False))
        kept = [
            (attribute, name)
            for (attribute, number), name in named
            if demand.attributes is None or number in demand.attributes
        ]
        pushed = Translation(exact=demand.filter is None)
        if not pushed.exact and demand.filter.deterministic() and leaf.narrowing.limit is None:
            fields = {number: leaf.scan.schema.field(name) for (_, number), name in named}
            pushed = translate(demand.filter, fields)
        terms = [term for term in (leaf.narrowing.condition, pushed.condition) if term]
        condition = And(tuple(terms)) if terms[1:] and terms[0] != terms[1] else [*terms, None][0]
        narrowing = Narrowing(tuple(name for _, name in kept), condition, leaf.narrowing.limit)
        leaf = replace(leaf, narrowing=narrowing, narrowed=True, pooled=demand.pooled)
        if pushed.exact and demand.limit is not None:
            leaf = leaf.limited(demand.limit)
            demand.applied.add("LocalLimit")
        if pushed.exact and demand.total_limit is not None and condition is None:
            first_rows = min(demand.total_limit, leaf.scan.first_rows or demand.total_limit)
            leaf = replace(leaf, scan=replace(leaf.scan, first_rows=first_rows))
            demand.applied.add("GlobalLimit")
        frame = self.replacement(Read(leaf, pushed.exact))
        if frame is None:
            return node
        fresh = nodes.analyzed(frame)
        attributes = nodes.sequence(attribute for attribute, _ in kept) if kept else fresh.output()
        return fresh.copy(fresh.functionExpr(), attributes, fresh.child(), False, fresh.profile())


def _demand_below(node: Node, demand: _Demand) -> _Demand:
    name = kind(node)
    if name == "GlobalLimit":
        return _Demand(demand.attributes, total_limit=node.limitExpr().value())
    if name == "LocalLimit":
        if demand.filter is not None or demand.limit is not None:
            demand = _Demand(demand.attributes)
        return replace(demand, limit=node.limitExpr().value(), pooled=False)
    if name == "Aggregate":
        return _Demand(nodes.referenced(node), pooled=steady(node))
    if name not in ("Project", "Filter"):
        return _Demand()
    # Random numbers and generated ids depend on which rows arrive, and in which partition.
    # And a limit cannot pass a filter that this node keeps from the read.
    if not steady(node) or demand.filter is not None:
        demand = _Demand(demand.attributes)
    if name == "Project":
        return replace(demand, attributes=nodes.referenced(node))
    attributes = None if demand.attributes is None else demand.attributes | nodes.referenced(node)
    return replace(demand, attributes=attributes, filter=node.condition(), total_limit=None)


def _slackened(limit: Node) -> Node:
    """Spark kills the worker below a limit that is reached, and its counts are lost with it."""
    rows = limit.limitExpr()
    slack = rows.copy(min(rows.value() + 1, 2**31 - 1), rows.dataType())
    return limit.copy(slack, limit.child())


def steady(node: Node) -> bool:
    return all(expression.deterministic() for expression in items(node.expressions()))
