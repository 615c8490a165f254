"""hubspark from Python and notebooks."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from hubspark import activity
from hubspark.cli.arguments import parse_invocation
from hubspark.cli.run_files import as_arguments, find_job
from hubspark.definition import Job
from hubspark.errors import UsageError
from hubspark.launch.delta import check_enabled, with_delta
from hubspark.launch.local import start_session
from hubspark.runner import run as runner
from hubspark.runner.failures import explained
from hubspark.runner.inputs import frame_of
from hubspark.runner.loading import load
from hubspark.runner.progress import Progress
from hubspark.runner.results import Returned, new_activity
from hubspark.sink.output import Output
from hubspark.source.catalyst import nodes
from hubspark.source.datasource import load_with_data_source, register
from hubspark.source.input import Input
from hubspark.source.pushdown import PLAN_HIDDEN
from hubspark.source.scan import Scan


def session(conf: Mapping[str, str] | None = None, *, delta: bool = False) -> SparkSession:
    """The running Spark session, or a new embedded one, with `format("huggingface")` ready.

    `delta=True` enables delta-spark.
    """
    spark = start_session(with_delta(conf) if delta else conf)
    if delta:
        check_enabled(spark)
    register(spark)
    return spark


def run(
    job: Job[...] | str | os.PathLike[str], /, spark: SparkSession | None = None, **flags: Any
) -> dict[str, Any]:
    """Run a job, a built-in name, a job file or a run file, and return the summary.

    The keywords are the command line's flags: `input=`, `output=`, `partition_by=` and so on.
    """
    arguments = as_arguments(flags)
    if not isinstance(job, Job):
        file, name, arguments = find_job(os.fspath(job), arguments)
        with explained(file):
            job = load(file, name)
    invocation, conf = parse_invocation(job, arguments)
    spark = spark or start_session(with_delta(conf) if job.delta else conf, for_a_run=True)
    if job.delta:
        check_enabled(spark)
    _need_plans(spark, "hubspark.run")
    with _settings(spark, conf):
        return runner.run(invocation, lambda: spark)


@contextmanager
def _settings(spark: SparkSession, conf: Mapping[str, str]) -> Iterator[None]:
    """For one run: the session is the caller's."""
    with ExitStack() as undo:
        for key, value in conf.items():
            if (earlier := spark.conf.get(key, None)) == value:
                continue
            try:
                spark.conf.set(key, value)
            except PySparkException as error:
                reason = str(error).partition("\n")[0]
                raise UsageError(f"The running Spark does not take {key}: {reason}") from None
            if earlier is None:
                undo.callback(spark.conf.unset, key)
            else:
                undo.callback(spark.conf.set, key, earlier)
        yield


def read(spark: SparkSession, path: str | os.PathLike[str], **choices: Any) -> DataFrame:
    """An input as a DataFrame. The keywords are the input flags: `config=`, `split=` and so on."""
    input = Input(os.fspath(path), **choices)
    if nodes.reachable(spark):
        return frame_of(Scan.open(input), spark)
    activity.note(PLAN_HIDDEN)
    return load_with_data_source(spark, input)


def write(
    frame: DataFrame,
    path: str | os.PathLike[str],
    partition_by: str | Sequence[str] = (),
    **choices: Any,
) -> dict[str, Any]:
    """Write a DataFrame as a job's result is written, and return the summary.

    The keywords are the output flags: `mode=`, `format=`, `public=` and so on.
    """
    started = time.monotonic()
    columns = (partition_by,) if isinstance(partition_by, str) else tuple(partition_by)
    output = Output(os.fspath(path), columns, **choices)
    _need_plans(frame.sparkSession, "hubspark.write")
    running = new_activity(frame.sparkSession, restartable=False)
    with explained(), running.entered(), (progress := Progress(running)).shown():
        outcome = runner.deliver(Returned(frame, running), output, progress)
    return runner.summary(running, outcome, started)


def _need_plans(spark: SparkSession, call: str) -> None:
    if not nodes.reachable(spark):
        raise UsageError(
            f"{call} needs a plan, which Spark Connect hides. Call the job on "
            'hubspark.read(...), and write with df.write.format("huggingface").'
        )
