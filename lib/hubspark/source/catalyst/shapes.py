"""The shapes of plan that can run file by file, or without the JVM."""

from hubspark.activity import ROW_BY_ROW
from hubspark.source.catalyst import nodes
from hubspark.source.catalyst.leaves import leaf_of
from hubspark.source.catalyst.nodes import Node, attribute_id, items, kind
from hubspark.source.catalyst.rewrite import steady

_ROW_BY_ROW = {"Project", "Filter", "Generate", "ArrowEvalPython", "BatchEvalPython"}
_BATCH_FUNCTIONS = {"MapInArrow", "MapInPandas"}


def top_limit(plan: Node) -> tuple[Node, int | None]:
    """A plan that ends in LIMIT, as the plan below and the number of rows."""
    if kind(plan) == "GlobalLimit" and kind(plan.child()) == "LocalLimit":
        return plan.child().child(), int(plan.limitExpr().value())
    return plan, None


def ends_in_arrow_function(plan: Node) -> bool:
    """Whether its last step is a `mapInArrow` that needs nothing of Spark but its rows."""
    return (
        kind(plan) == "MapInArrow"
        and not (leaf_of(plan) or plan.isBarrier() or plan.profile().isDefined())
        and plan.functionExpr().func().broadcastVars().isEmpty()
    )


def is_row_by_row(plan: Node, under_limit: bool = False) -> bool:
    """Whether each output row comes from one row of one input, and from nothing else."""
    while not leaf_of(plan):
        name = kind(plan)
        promised = name in _BATCH_FUNCTIONS and plan.functionExpr().name().startswith(ROW_BY_ROW)
        allowed = promised or name in _ROW_BY_ROW or (under_limit and name == "LocalLimit")
        if not (allowed and steady(plan) and plan.subqueries().isEmpty()):
            return False
        plan = plan.child()
    return True


def bare_columns(plan: Node) -> list[str] | None:
    """If a plan only picks, renames and filters an input's columns: the source of each output."""
    picked = items(plan.projectList() if kind(plan) == "Project" else plan.output())
    picked = [column.child() if kind(column) == "Alias" else column for column in picked]
    for name in ("Project", "Filter"):
        if kind(plan) == name:
            plan = plan.child()
    leaf = leaf_of(plan)
    if not leaf or any(kind(column) != "AttributeReference" for column in picked):
        return None
    names = dict(zip(map(attribute_id, items(plan.output())), leaf.narrowing.columns, strict=False))
    return [names[attribute_id(column)] for column in picked]


def caches_a_whole_input(analyzed: Node, optimized: Node) -> bool:
    if "InMemoryRelation" not in map(kind, items(optimized.collectLeaves())):
        return False
    return any((leaf := leaf_of(node)) and not leaf.narrowed for node in nodes.walk(analyzed))
