"""What a benchmark case works with: a Hub of its own, cached data, and timed processes."""

import json
import os
import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks._processes import measure
from hubspark.testing import LocalHub

REPOSITORY = Path(__file__).resolve().parents[2]
FREE_ACCOUNT = {"resolver_limit": 5000, "api_limit": 1000}
INTERFACES = ("cli", "spark-submit", "python")
_RUN_FROM_PYTHON = (
    "import hubspark, json, sys; "
    "print(json.dumps(hubspark.run(sys.argv[1], **json.loads(sys.argv[2])), default=str))"
)


@dataclass(frozen=True)
class Case:
    name: str
    description: str
    function: Callable[["Bench"], None]
    on_request: bool  # left out unless it is named


CASES: dict[str, Case] = {}


def case(name: str, description: str, on_request: bool = False) -> Callable[[Any], Any]:
    def register(function: Callable[["Bench"], None]) -> Callable[["Bench"], None]:
        CASES[name] = Case(name, description, function, on_request)
        return function

    return register


@dataclass
class Timing:
    """One process, from its start to its exit."""

    name: str
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    hub: dict[str, int]  # the Hub's counters
    stdout: str = field(repr=False)

    @property
    def answer(self) -> Any:
        """What it printed as JSON: for hubspark, the summary."""
        return json.loads(self.stdout)


@dataclass(frozen=True)
class Verdict:
    claim: str
    holds: bool
    is_target: bool  # a missed target is reported; any other failure fails the benchmark


@dataclass
class Bench:
    hub: LocalHub
    scratch: Path  # deleted after the case
    cache: Path  # kept from one run to the next
    size: float  # 1 is the full size
    interface: str
    network: dict[str, Any] = field(default_factory=dict)  # changes to the `wan` profile
    timings: list[Timing] = field(default_factory=list)
    verdicts: list[Verdict] = field(default_factory=list)

    def scaled(self, full: int, least: int = 1) -> int:
        return max(round(full * self.size), least)

    def cached(self, key: str, build: Callable[[Path], object]) -> Path:
        """The folder that `build` fills, once. `key` must name all that decides its content."""
        folder, partial = self.cache / key, self.cache / f"{key}.partial"
        if not folder.exists():
            print(f"Generating {folder}", file=sys.stderr, flush=True)
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            build(partial)
            partial.rename(folder)
            os.sync()  # or whoever runs first shares the machine with the disk
        return folder

    def publish(self, place: str, folder: Path) -> None:
        """Serve a folder as hf://datasets/OWNER/NAME or hf://buckets/OWNER/NAME, by hard links."""
        shutil.copytree(folder, self.hub.folder(place), copy_function=os.link, dirs_exist_ok=True)

    def hubspark(self, job: str, name: str = "hubspark", **flags: Any) -> Timing:
        """Time a job under a free account's limits. Flags are those of `hubspark.run`."""
        arguments = ["--json"]
        for flag, value in flags.items():
            text = ",".join(value) if isinstance(value, list) else str(value)
            arguments.append(f"--{flag.replace('_', '-')}" + ("" if value is True else f"={text}"))
        programs = Path(sys.executable).parent
        job_file = job if job.endswith(".py") else REPOSITORY / "jobs" / f"{job}.py"
        commands: dict[str, list[object]] = {
            "cli": [programs / "hubspark", "run", job, *arguments],
            "spark-submit": [programs / "spark-submit", job_file, *arguments],
            "python": [sys.executable, "-c", _RUN_FROM_PYTHON, job, json.dumps(flags)],
        }
        timing = self.time(name, commands[self.interface], **FREE_ACCOUNT)
        self.check(f"{name} sends no token to the CDN", not timing.hub.get("tokens_sent_to_cdn"))
        return timing

    def time(self, name: str, command: Sequence[object], **network: Any) -> Timing:
        """Time any command against the Hub, with fields of `Network` changed. It must succeed."""
        self.hub.network(**{**self.network, **network})
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        # Xet would not upload again what its cache knows from an earlier command.
        xet_cache = str(self.scratch / f"xet-{len(self.timings)}")
        own = {"PATH": path, "SPARK_LOCAL_IP": "127.0.0.1", "HF_XET_CACHE": xet_cache}
        usage = measure(list(map(str, command)), self.hub.environment | own, self.scratch)
        if usage.exit_code:
            output = (usage.stdout + usage.stderr)[-3000:]
            raise RuntimeError(f"{name} exited with {usage.exit_code}:\n{output}")
        counters = dict(self.hub.stats())
        timing = Timing(
            name, usage.seconds, usage.cpu_seconds, usage.peak_bytes, counters, usage.stdout
        )
        self.timings.append(timing)
        return timing

    def check(self, claim: str, holds: bool) -> None:
        self.verdicts.append(Verdict(claim, bool(holds), is_target=False))

    def target(self, claim: str, holds: bool) -> None:
        self.verdicts.append(Verdict(claim, bool(holds), is_target=True))

    def faster(self, ours: Timing, peer: Timing, times: float) -> None:
        ratio = peer.seconds / ours.seconds
        claim = f"{ours.name} at {times:g} times the speed of {peer.name}: {ratio:.2f}"
        self.target(claim, ratio >= times)
