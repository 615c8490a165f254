"""Spark's own master and workers, started from the pip-installed pyspark."""

import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from hubspark.errors import HubsparkError, UsageError
from hubspark.launch.jvm import COLLECTOR, LIGHT_JVM
from hubspark.launch.local import QUICK_WORKERS
from hubspark.launch.machine import task_slots

START_SECONDS = 300

# The daemon's process group dies when our end of its pipe closes, so also if we are killed.
_TETHER = 'exec 3<&0; (read _ <&3; kill -s KILL 0) & exec "$@" 3<&- </dev/null'
_LOGGING = """\
rootLogger = WARN, log
appender.log.type = Console
appender.log.name = log
appender.log.target = SYSTEM_ERR
logger.deploy.name = org.apache.spark.deploy
logger.deploy.level = INFO
logger.deploy.filter.probes.type = RegexFilter
logger.deploy.filter.probes.regex = .*got disassociated.*
logger.deploy.filter.probes.onMatch = DENY
logger.deploy.filter.probes.onMismatch = NEUTRAL
"""
_DAEMON_SETTINGS = {
    "spark.master.rest.enabled": "false",  # that port answers without the secret
    "spark.master.ui.decommission.allow.mode": "DENY",
    "spark.ui.killEnabled": "false",
}


def secured(secret: str) -> dict[str, str]:
    """Tasks carry the Hub token, so traffic is encrypted as well as authenticated."""
    return {
        "spark.authenticate": "true",
        "spark.authenticate.secret": secret,
        "spark.network.crypto.enabled": "true",
        "spark.network.crypto.saslFallback": "false",
    }


def listens(host: str, port: int) -> bool:
    with suppress(OSError, OverflowError), socket.create_connection((host, port), timeout=5):
        return True
    return False


@dataclass(frozen=True)
class Daemon:
    role: str
    process: subprocess.Popen
    log: Path

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def failure(self) -> HubsparkError:
        ending = "\n".join(self.log.read_text(errors="replace").splitlines()[-15:])
        return HubsparkError(
            f"Spark's {self.role}, which needs Java 17 or later, failed:\n{ending}"
        )

    def has_logged(self, pattern: str) -> re.Match[str] | None:
        return re.search(pattern, self.log.read_text(errors="replace"), re.DOTALL)

    def wait_for(self, pattern: str) -> re.Match[str]:
        deadline = time.monotonic() + START_SECONDS
        while not (found := self.has_logged(pattern)):
            if not self.alive or time.monotonic() > deadline:
                raise self.failure()
            time.sleep(0.1)
        return found


class Standalone:
    """This machine's part of a cluster. It listens on `host` alone."""

    def __init__(self, host: str, folder: Path, environment: Mapping[str, str]) -> None:
        self.host, self.folder, self.environment = host, folder, environment
        self.daemons: list[Daemon] = []

    def start_master(self, port: int = 0) -> str:
        """Return the master's URL once it answers."""
        master = self._start("master", "--port", str(port))
        return master.wait_for(r"Starting Spark master at (\S+).*New state: ALIVE")[1]

    def start_workers(
        self, url: str, count: int, cores: int, memory_bytes: int, wait: bool = True
    ) -> None:
        """With `wait`, return only once the master knows them."""
        size = ["--cores", str(task_slots(cores)), "--memory", f"{max(512, memory_bytes >> 20)}m"]
        workers = [
            self._start("worker", *size, "--work-dir", str(self.folder / f"work-{number}"), url)
            for number in range(count)
        ]
        for worker in workers if wait else []:
            worker.wait_for("Successfully registered with master")

    def check(self) -> None:
        """Raise if a daemon has died, or if no worker is large enough for the application."""
        for daemon in self.daemons:
            if not daemon.alive:
                raise daemon.failure()
            if daemon.has_logged("requires more resource than any of Workers could have"):
                raise UsageError("The executor that --conf asks for is larger than any worker.")

    def _start(self, role: str, *arguments: str) -> Daemon:
        command = [
            f"{self.environment['SPARK_HOME']}/bin/spark-class",
            f"org.apache.spark.deploy.{role}.{role.title()}",
            *("--host", self.host, "--webui-port", "0", *arguments),
        ]
        log = self.folder / f"{role}-{len(self.daemons)}.log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                ["sh", "-c", _TETHER, "sh", *command],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=self.environment,
                cwd=self.folder,
                start_new_session=True,
            )
        self.daemons.append(Daemon(role, process, log))
        return self.daemons[-1]


@contextmanager
def standalone(
    host: str, secret: str, environment: Mapping[str, str] = os.environ
) -> Iterator[Standalone]:
    """Stop whatever was started, and remove its files, on the way out."""
    pyspark = find_spec("pyspark")
    assert pyspark and pyspark.origin
    with tempfile.TemporaryDirectory(prefix="hubspark-", ignore_cleanup_errors=True) as name:
        folder = Path(name)  # only its owner can open it, which keeps the secret
        settings = _DAEMON_SETTINGS | secured(secret)
        (folder / "spark-defaults.conf").write_text(
            "".join(f"{key} {value}\n" for key, value in settings.items())
        )
        (folder / "log4j2.properties").write_text(_LOGGING)
        ours = {
            "SPARK_HOME": os.path.dirname(pyspark.origin),
            "SPARK_CONF_DIR": name,
            "SPARK_LOCAL_DIRS": name,
            "SPARK_LOCAL_IP": host,  # without it the status pages listen on every interface
            "SPARK_DAEMON_MEMORY": "256m",
            "SPARK_DAEMON_JAVA_OPTS": LIGHT_JVM,
        }
        cluster = Standalone(host, folder, {**environment, **ours})
        try:
            yield cluster
        finally:
            for daemon in cluster.daemons:
                daemon.process.communicate()  # closes the pipe, then waits


def driver_settings(
    url: str, host: str, secret: str, nodes: int, cores: int, memory_bytes: int
) -> dict[str, str]:
    """For a driver on `host` whose `nodes` workers have this same Python at the same path."""
    # Python workers hold the data, so the JVM gets the smaller share.
    heap_mb = max(512, min(memory_bytes // 3 >> 20, 1024 * cores))
    return {
        **secured(secret),
        "spark.master": url,
        "spark.driver.host": host,
        "spark.driver.bindAddress": host,
        "spark.pyspark.python": sys.executable,
        **QUICK_WORKERS,
        # Work is divided for the whole cluster, however few workers have joined so far.
        "spark.default.parallelism": str(max(2, nodes * cores)),
        "spark.executor.cores": str(task_slots(cores)),
        "spark.executor.memory": f"{heap_mb}m",
        "spark.executor.defaultJavaOptions": (
            f"{COLLECTOR} -XX:-UsePerfData -XX:ActiveProcessorCount={cores}"
        ),
    }
