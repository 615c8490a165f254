"""What a run would fetch and do, learnt from listings and a few footers."""

from collections.abc import Callable, Sequence
from typing import Any

from pyspark.sql import SparkSession

from hubspark.formats.conditions import describe
from hubspark.runner.failures import explained
from hubspark.runner.inputs import open_inputs
from hubspark.runner.invocation import Invocation
from hubspark.runner.progress import Progress
from hubspark.runner.results import Returned, new_activity
from hubspark.sink import write as sink
from hubspark.source.catalyst import nodes
from hubspark.source.frames import Leaf
from hubspark.source.pushdown import Query
from hubspark.source.scan import Scan
from hubspark.source.splits import Split
from hubspark.source.tasks import Rehearsal


def plan(invocation: Invocation, session: Callable[[], SparkSession]) -> dict[str, Any]:
    scans = open_inputs(invocation, session, recall=False)
    spark = session()
    running = new_activity(spark, rehearsal=True)
    known: dict[str, Any] = {"job": invocation.job.name, "status": "ok"}
    try:
        if invocation.job.delta:
            raise Rehearsal  # its DELETE or VACUUM reads no input, so nothing would stop it
        with explained(invocation.job.file), running.entered():
            known |= _rehearse(Returned.by_job(invocation, scans, spark, running), invocation)
    except Rehearsal:
        known["stopped_at_action"] = True
    return known | {"inputs": list(map(_input, running.scans.values())), "notes": running.notes}


def _rehearse(returned: Returned, invocation: Invocation) -> dict[str, Any]:
    query = Query.of(returned.frame)
    result = returned.result(query, Progress(returned.running))
    intent = sink.intent(result, invocation.output) if invocation.output else None
    scans = [_scan(read.leaf, intent.splits if intent else None) for read in query.reads]
    return {
        "scans": scans,
        "bytes_to_fetch": sum(scan["bytes_to_fetch"] for scan in scans),
        "row_by_row": result.row_by_row,
        "has_udf": nodes.calls_python(query.plan, besides=len(query.reads)),
        "schema": {field.name: field.dataType.simpleString() for field in returned.frame.schema},
        "destination": invocation.output.path if invocation.output else None,
        "intent": intent.description if intent else "print a preview",
    }


def _input(scan: Scan) -> dict[str, Any]:
    counted = [
        (file.size or 0, seen.rows) for file, seen in scan.inspected if seen.rows is not None
    ]
    size, rows = map(sum, zip(*counted, strict=True)) if counted else (0, 0)
    return {
        "name": scan.selection.name,
        "commit": scan.selection.commit,
        "format": scan.selection.format.name,
        "files": len(scan.selection.entries),
        "bytes": scan.size,
        "rows": round(rows * scan.size / size) if size else None,
        "rows_exact": len(counted) == len(scan.selection.entries),
    }


def _scan(leaf: Leaf, splits: Sequence[Split] | None) -> dict[str, Any]:
    """An upper bound: wide columns are skipped where the condition finds no row."""
    scan, narrowing = leaf.scan, leaf.narrowing
    reader = scan.reader(narrowing)
    pieces = [piece for split in (scan.splits if splits is None else splits) for piece in split]
    size = sum(piece.size for piece in pieces if reader.may_match(piece))
    size = round(size * leaf.fetched_share)
    rows = _input(scan)["rows"]
    if scan.first_rows is not None and rows:
        size = min(size, size * scan.first_rows // rows)
    return {
        "input": scan.selection.name,
        "columns": list(narrowing.columns),
        "condition": describe(narrowing.condition) if narrowing.condition else None,
        "limit": narrowing.limit if scan.first_rows is None else scan.first_rows,
        "bytes_to_fetch": size,
    }
