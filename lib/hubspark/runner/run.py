"""One run of a job, from its inputs to its summary."""

import time
from collections.abc import Callable
from typing import Any

from pyspark.sql import SparkSession

from hubspark import activity, console
from hubspark.activity import READ, Activity
from hubspark.errors import InputError
from hubspark.formats.schemas import unite
from hubspark.hub.traffic import traffic
from hubspark.runner.failures import explained, outgrown
from hubspark.runner.inputs import open_inputs
from hubspark.runner.invocation import Invocation
from hubspark.runner.preview import preview
from hubspark.runner.progress import Progress
from hubspark.runner.results import Returned, new_activity
from hubspark.sink import write as sink
from hubspark.sink.output import Output
from hubspark.source.pushdown import Query
from hubspark.source.tasks import DAMAGED, Outgrown

MOST_WIDENINGS = 20


def run(invocation: Invocation, session: Callable[[], SparkSession]) -> dict[str, Any]:
    """`session` is called as late as can be, since the JVM may still be starting."""
    started, fetched = time.monotonic(), traffic.bytes
    scans = open_inputs(invocation, session)
    fetched = traffic.bytes - fetched
    spark = session()
    widened: dict[str, Any] = {}
    for _ in range(MOST_WIDENINGS):
        running = new_activity(spark, widened=widened)
        try:
            with (
                explained(invocation.job.file),
                running.entered(),
                (progress := Progress(running)).shown(),
            ):
                returned = Returned.by_job(invocation, scans, spark, running)
                outcome = deliver(returned, invocation.output, progress)
        except Outgrown as error:
            name, file, schema = outgrown(error)
            widened[name] = unite(widened[name], schema, file) if name in widened else schema
            fetched += running.tally.value[READ, "bytes"]
            console.say(f"{file} has a new column or a wider type. Starting again with it.")
        else:
            return {"job": invocation.job.name} | summary(running, outcome, started, fetched)
    raise InputError(
        f"The input's schema grew {MOST_WIDENINGS} times, last in {file}. State it with --schema."
    )


def deliver(returned: Returned, output: Output | None, progress: Progress) -> dict[str, Any]:
    if output is None:
        shown = preview(returned.frame, returned.schema)
        if returned.running.side_files:
            activity.note(f"With --output it also writes {', '.join(returned.running.side_files)}.")
        return {"action": "preview", "rows_out": len(shown["rows"]), "preview": shown}
    result = returned.result(Query.of(returned.frame), progress)
    written = sink.write(result, output, console.say)
    return {
        "action": written.action,
        "destination": output.path,
        "rows_out": written.rows,
        "rows_added": written.rows_added,
        "files_out": written.files,
        "bytes_out": written.bytes,
    }


def summary(
    running: Activity, outcome: dict[str, Any], started: float, fetched: int = 0
) -> dict[str, Any]:
    counts: dict[str, dict[str, int]] = {}
    for (name, key), count in sorted(running.tally.value.items()):
        counts.setdefault(name, {})[key] = count
    read, damaged = counts.pop(READ, {}), list(counts.pop(DAMAGED, {}))
    scans = running.scans.values()
    known = {
        "status": "ok",
        **outcome,
        "inputs": [scan.selection.name for scan in scans],
        "rows_in": read.get("rows", 0),
        "files_in": sum(len(scan.selection.entries) for scan in scans),
        "bytes_in": sum(scan.size for scan in scans),
        "bytes_fetched": fetched + read.get("bytes", 0),
        "damaged_files": damaged,
        "counts": counts,
        "notes": running.notes,
        "seconds": round(time.monotonic() - started, 2),
    }
    own = {key: v(known) if callable(v) else v for key, v in running.summary.items()}
    return own | known
