"""The JVM under a driver that this process starts: launching it, its output, and ending it."""

import contextlib
import os
import re
import shutil
import subprocess
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import IO

import psutil

from hubspark import console
from hubspark.errors import UsageError
from hubspark.launch.class_archive import ClassArchive

TIDYING_SECONDS = 1.5
RECORDING_SECONDS = 60
LIGHT_JVM = "-XX:TieredStopAtLevel=1 -XX:-UsePerfData"  # for one that touches no rows
COLLECTOR = "-XX:+UseParallelGC"

_ANY_COLLECTOR = re.compile(r"-XX:\+Use\w+GC\b")
_OPTION_VARIABLES = ("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS", "SPARK_SUBMIT_OPTS")
_SECRET_KEY = re.compile(r"(?i)secret|password|token|access[.]?key")
_JAVA_CHATTER = re.compile(
    r"WARNING: |Picked up |Setting default log|To adjust logging|Using Spark"
    # Ivy's report on `spark.jars.packages`. What it downloads, and its problems, are shown.
    r"|:: (loading|resol|retrieving)|Ivy Default|The jars for|\S+ added as a dependency"
    r"|\t(confs: |found |\[SUCCESSFUL|:: (modules in|evicted)|[|-]|\d+ artifacts)"
    r"|\t\S+#\S+ (from|by) "
)
_untidy: list[Path] = []  # a file that the JVM deletes after its last shutdown hook


def with_one_collector(settings: Mapping[str, str]) -> dict[str, str]:
    """Ours gives way to a garbage collector that the user names, since a JVM refuses two."""
    settings, everywhere = dict(settings), [os.environ.get(name, "") for name in _OPTION_VARIABLES]
    for role in ("driver", "executor"):
        ours, theirs = (f"spark.{role}.{kind}JavaOptions" for kind in ("default", "extra"))
        named = _ANY_COLLECTOR.search(" ".join([*everywhere, settings.get(theirs, "")]))
        if named and ours in settings:
            settings[ours] = settings[ours].replace(COLLECTOR, "")
    return settings


def start_java(settings: Mapping[str, str], verbose: bool) -> None:
    from pyspark import SparkConf, SparkContext
    from pyspark.errors import PySparkRuntimeError
    from pyspark.java_gateway import launch_gateway

    if SparkContext._gateway:
        return
    if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
        raise UsageError(
            "Spark needs Java 17 or later. Install it: `apt-get install default-jre-headless` "
            "or `brew install openjdk@17`."
        )
    # These become the JVM's arguments, which every user of the machine can read.
    public = [(key, value) for key, value in settings.items() if not _SECRET_KEY.search(key)]
    os.environ.setdefault("SPARK_LAUNCHER_OPTS", LIGHT_JVM)  # it only spells out the command
    reading, writing = os.pipe()
    relay = threading.Thread(target=_relay, args=(os.fdopen(reading, "rb"), verbose), daemon=True)
    relay.start()
    try:
        gateway = launch_gateway(
            SparkConf(loadDefaults=False).setAll(public),
            {"stdout": writing, "stderr": subprocess.STDOUT},
        )
    except PySparkRuntimeError:
        raise UsageError("Spark did not start. It needs Java 17 or later; see above.") from None
    finally:
        os.close(writing)
    SparkContext._ensure_initialized(gateway=gateway)
    marker = gateway.jvm.java.io.File.createTempFile("hubspark-", ".jvm")
    marker.deleteOnExit()
    _untidy.append(Path(marker.getPath()))


def _relay(output: IO[bytes], verbose: bool) -> None:
    """Pass on what the JVM and its workers print, such as a UDF's `print`."""
    for raw in output:
        line = raw.decode(errors="replace").rstrip("\n")
        if verbose or not _JAVA_CHATTER.match(line):
            console.say(line)


def stop_java(archive: ClassArchive | None = None) -> None:
    """End the JVM that this process started, and its workers, also in the middle of starting."""
    from pyspark.accumulators import AccumulatorTCPServer

    # It would print a traceback when the JVM hangs up.
    AccumulatorTCPServer.handle_error = lambda *_: None  # type: ignore[method-assign]
    for child in psutil.Process().children():
        with contextlib.suppress(psutil.Error):
            if "pyspark-shell" not in child.cmdline():
                continue
            family = [child, *child.children(recursive=True)]
            recording = archive is not None and archive.recording
            child.terminate()  # Spark's hooks then remove its scratch folders
            ended = _wait(child, to_the_end=recording)
            for process in family:
                with contextlib.suppress(psutil.Error):
                    process.kill()
            if archive and recording and ended:
                archive.keep()
    if archive:
        archive.discard_draft()


def _wait(java: psutil.Process, to_the_end: bool) -> bool:
    """Whether it has ended. After its hooks, a JVM only waits 0.3 s for threads to stop."""
    deadline = time.monotonic() + (RECORDING_SECONDS if to_the_end else TIDYING_SECONDS)
    while not psutil.wait_procs([java], timeout=0.01)[0]:
        tidied = _untidy and not _untidy[-1].exists()
        if time.monotonic() > deadline or (tidied and not to_the_end):
            return False
    return True
