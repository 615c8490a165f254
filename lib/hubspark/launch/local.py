"""Starting the driver's Spark session in this process."""

import atexit
import os
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from hubspark.errors import UsageError
from hubspark.launch import machine
from hubspark.launch.class_archive import ClassArchive
from hubspark.launch.jvm import COLLECTOR, start_java, stop_java, with_one_collector
from hubspark.launch.warming import WAKING, prepare_sql_meanwhile, wake_workers
from hubspark.processes import is_local
from hubspark.resources import shipped

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

JAVA_OPTIONS = "spark.driver.defaultJavaOptions"
QUICK_WORKERS = {"spark.python.daemon.module": "hubspark.launch.daemon"}
# The optimizing compiler would spend a third of the start on code that runs only then.
_LATE_OPTIMIZER = (
    "-XX:Tier4InvocationThreshold=100000",
    "-XX:Tier4MinInvocationThreshold=20000",
    "-XX:Tier4CompileThreshold=200000",
    "-XX:Tier4BackEdgeThreshold=1000000",
)


def submitted() -> bool:
    """Whether `spark-submit` started this process, and so owns the JVM and its settings."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


def default_settings() -> dict[str, str]:
    lines = (shipped("conf") / "spark-defaults.conf").read_text().splitlines()
    return dict(line.split(None, 1) for line in lines if line and not line.startswith("#"))


def embedded_settings(verbose: bool = False) -> dict[str, str]:
    """A Spark of this machine's size that no other machine can reach."""
    return {
        **_driver_settings(verbose),
        # A second try outlives a dead worker.
        "spark.master": f"local[{machine.task_slots(machine.cores())},2]",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        **QUICK_WORKERS,
    }


def _driver_settings(verbose: bool) -> dict[str, str]:
    # Python workers hold the data, so the JVM gets the smaller share.
    heap_mb = min(machine.memory_bytes() // 3 >> 20, 768 * machine.cores())
    options = [COLLECTOR, "-XX:-UsePerfData", *_LATE_OPTIMIZER]
    if not verbose:
        options.append(
            f"-Dlog4j2.configurationFile={(shipped('conf') / 'log4j2.properties').as_uri()}"
        )
    return {
        **default_settings(),
        "spark.driver.memory": f"{max(heap_mb, 1024)}m",
        "spark.pyspark.python": sys.executable,
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.warehouse.dir": os.path.join(tempfile.gettempdir(), "hubspark-warehouse"),
        JAVA_OPTIONS: " ".join(options),
    }


def start_session(
    settings: Mapping[str, str] | None = None,
    *,
    verbose: bool = False,
    archive: ClassArchive | None = None,
    for_a_run: bool = False,
) -> "SparkSession":
    """Join the Spark that is running, or start one: embedded, unless `settings` name a master."""
    from py4j.protocol import Py4JJavaError
    from pyspark import SparkConf, SparkContext
    from pyspark.errors import PySparkException
    from pyspark.logger import PySparkLogger
    from pyspark.sql import SparkSession

    settings = dict(settings or {})
    if not verbose:  # these repeat, as JSON, errors that are raised anyway
        for name in ("DataFrameQueryContextLogger", "SQLQueryContextLogger"):
            PySparkLogger.getLogger(name).disabled = True
    is_new = not (SparkContext._active_spark_context or "SPARK_REMOTE" in os.environ)
    if is_new:
        settings = _join_java(settings) if submitted() else _launch_java(settings, verbose, archive)
    try:
        if is_new:
            prepare_sql_meanwhile(SparkContext._jvm)
            context = SparkContext.getOrCreate(SparkConf().setAll(list(settings.items())))
            if for_a_run and is_local(context.master):
                wake_workers(context)
        return SparkSession.builder.config(map=dict(settings)).getOrCreate()
    except (Py4JJavaError, PySparkException) as error:  # which need the JVM to be printed
        cause = str(getattr(error, "java_exception", error)).partition("\n")[0]
        raise UsageError(f"Spark did not start: {cause}") from None


def _join_java(settings: dict[str, str]) -> dict[str, str]:
    """The session's settings, among which those given to `spark-submit` beat the defaults."""
    from pyspark import SparkConf, SparkContext

    SparkContext._ensure_initialized()
    given, defaults = SparkConf(), default_settings()
    if _workers_are_like_this_process(dict(given.getAll())):
        defaults |= QUICK_WORKERS
    return {key: value for key, value in defaults.items() if not given.contains(key)} | settings


def _launch_java(
    settings: dict[str, str], verbose: bool, archive: ClassArchive | None
) -> dict[str, str]:
    """The session's settings, which are also the JVM's."""
    from pyspark import SparkContext

    embedded = is_local(settings.get("spark.master", "local"))
    defaults = (embedded_settings if embedded else _driver_settings)(verbose)
    settings = with_one_collector(defaults | settings)
    if embedded:
        os.environ["SPARK_LOCAL_IP"] = settings["spark.driver.bindAddress"]
    os.environ["PYSPARK_PYTHON"] = settings["spark.pyspark.python"]
    if not (archive or SparkContext._gateway):
        archive = ClassArchive.find(settings)
        if archive and archive.recording:
            atexit.register(_finish_recording, archive)
    if archive:
        settings[JAVA_OPTIONS] += f" {archive.java_options()}"
    start_java(settings, verbose)
    return settings


def _workers_are_like_this_process(given: Mapping[str, str]) -> bool:
    """Whether they run here, in this Python, in which both Spark and hubspark are installed."""
    packages = Path(sysconfig.get_path("purelib")).resolve()
    return (
        is_local(given.get("spark.master"))
        and shutil.which(os.environ.get("PYSPARK_PYTHON", "python3")) == sys.executable
        and Path(os.environ.get("SPARK_HOME", "")).resolve() == packages / "pyspark"
        and any(packages.glob("hubspark-*.dist-info"))
    )


def _finish_recording(archive: ClassArchive) -> None:
    """A JVM that has run no real job has loaded too few classes to be worth keeping."""
    from pyspark import SparkContext

    if context := SparkContext._active_spark_context:
        jobs = context.statusTracker()
        if not jobs.getJobInfo(len(jobs.getJobIdsForGroup(WAKING))):
            archive.abandon()
    stop_java(archive)
