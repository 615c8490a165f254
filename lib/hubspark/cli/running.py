"""`hubspark run` and `hubspark plan`."""

import json
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import asdict
from typing import TYPE_CHECKING

from hubspark import console, dependencies
from hubspark.cli.arguments import Parser, job_flags, own_flags, parse_invocation
from hubspark.cli.run_files import find_job
from hubspark.errors import UsageError, redact
from hubspark.launch.flags import Placement, add_flags
from hubspark.launch.request import RunRequest

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from hubspark.definition import Job


def run_or_plan(command: str, arguments: list[str]) -> int:
    started = time.monotonic()
    if not arguments or arguments[0].startswith("-"):
        if {"-h", "--help"} & set(arguments):
            own_flags(f"hubspark {command} JOB").print_help()
            return 0
        raise UsageError(f"Name the job first: `hubspark {command} JOB ...`. See `hubspark list`.")
    program = f"hubspark {command} {arguments[0]}"
    file, name, arguments = find_job(arguments[0], arguments[1:])
    flags, for_the_job = own_flags(program).parse_known_args(arguments)
    placement = Placement.from_flags(flags)
    request = RunRequest(file, flags, _for_the_driver(arguments), name, tuple(for_the_job))
    if command == "run" and placement.kind == "hf" and not flags.help:
        from hubspark.launch import hf

        return hf.launch(request)

    with redirect_stdout(sys.stderr if flags.json else sys.stdout):
        job = _load(request)
        if flags.help:
            job_flags(job, program).print_help()
            return 0
        invocation, conf = parse_invocation(job, arguments, program)
        with _spark(request, job, conf, launch=command == "run") as session:
            # These imports take as long as the JVM's start, so they come after it has begun.
            import pandas  # noqa: F401 (pyspark would, in its first call, while the JVM waits)

            from hubspark.cli import reports
            from hubspark.runner.plan import plan
            from hubspark.runner.run import run

            outcome = (run if command == "run" else plan)(invocation, session)

    outcome |= {"seconds": round(time.monotonic() - started, 2), "exit_code": 0}
    estimate = []
    if placement.kind == "hf" and "bytes_to_fetch" in outcome:
        from hubspark.launch import hf

        cost = hf.estimate(request, outcome["bytes_to_fetch"], outcome["has_udf"])
        outcome["estimate"], estimate = asdict(cost), list(cost.lines())
    if flags.json:
        print(json.dumps(outcome, default=str))
    elif command == "plan":
        print(redact("\n".join([*reports.plan_lines(outcome), *estimate])))
    else:
        reports.print_summary(outcome)
    return 0


def _for_the_driver(arguments: list[str]) -> tuple[str, ...]:
    launch_flags = Parser(add_help=False)
    add_flags(launch_flags)
    launch_flags.add_argument("--json", action="store_true")
    return tuple(launch_flags.parse_known_args(arguments)[1])


def _load(request: RunRequest) -> "Job[...]":
    from hubspark.runner.loading import load
    from hubspark.runner.own_line import as_job_error

    dependencies.activate(request.job)
    with as_job_error(request.job):
        job = load(request.job, request.name)
        _ = job.signature
    return job


@contextmanager
def _spark(
    request: RunRequest, job: "Job[...]", conf: Mapping[str, str], launch: bool
) -> "Iterator[Callable[[], SparkSession]]":
    """Start Spark in the background, and leave no process of it behind."""
    from hubspark.launch import delta, jvm, local
    from hubspark.launch.class_archive import ClassArchive

    flags = request.flags
    settings = json.loads(os.environ.pop("HUBSPARK_SPARK_SETTINGS", "{}")) | dict(conf)
    with ExitStack() as stack:
        archive = None
        if local.submitted():
            console.muted = flags.json
            if flags.on != "local":
                raise UsageError("spark-submit has chosen where to run: leave out --on.")
        else:
            if launch and flags.on != "local":
                from hubspark.launch.cluster import spark_settings

                settings = stack.enter_context(spark_settings(request)) | settings
            archive = ClassArchive.find(settings)
            stack.callback(jvm.stop_java, archive)
        if job.delta:
            settings = delta.with_delta(settings)
        starting: Future[SparkSession] = Future()

        def start() -> None:
            try:
                starting.set_result(
                    local.start_session(
                        settings, verbose=flags.verbose, archive=archive, for_a_run=launch
                    )
                )
            except BaseException as error:
                starting.set_exception(error)

        def session() -> "SparkSession":
            spark = starting.result()
            if job.delta:
                delta.check_enabled(spark)
            spark._jsparkSession.setActiveSession(spark._jsparkSession)  # each thread has its own
            return spark

        threading.Thread(target=start, daemon=True).start()
        try:
            yield session
        except BaseException:
            if archive:  # a run that failed early has loaded too few classes to be worth keeping
                archive.abandon()
            raise
