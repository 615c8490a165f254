"""An archive of the classes that Spark loads, which halves the start of every later JVM."""

import hashlib
import importlib.util
import os
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from hubspark.processes import leftovers
from hubspark.resources import cache_folder

_DRAFT = "draft-"


@dataclass
class ClassArchive:
    path: Path
    recording: bool  # this JVM writes the archive as it exits

    @classmethod
    def find(cls, settings: Mapping[str, str]) -> "ClassArchive | None":
        """The archive for this Java and this Spark, where keeping one pays."""
        home = os.environ.get("JAVA_HOME")
        java = shutil.which(os.path.join(home, "bin", "java") if home else "java")
        pyspark = importlib.util.find_spec("pyspark")
        own_classes = any(key.endswith("ClassPath") for key in settings)
        if not (java and pyspark and pyspark.origin) or own_classes:
            return None
        places = [java, os.environ.get("SPARK_HOME") or pyspark.origin]
        stamps = [(os.path.realpath(place), os.stat(place).st_mtime_ns) for place in places]
        name = hashlib.sha256(repr(stamps).encode()).hexdigest()[:16]
        path = cache_folder() / "classes" / f"{name}.jsa"
        if path.exists():
            return cls(path, recording=False)
        if "JOB_ID" in os.environ:  # an HF Job never starts a second time
            return None
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError:
            return None
        for draft in leftovers(path.parent, _DRAFT):
            draft.unlink(missing_ok=True)
        return cls(path, recording=os.access(path.parent, os.W_OK))

    def java_options(self) -> str:
        if self.recording:
            option = f"-XX:ArchiveClassesAtExit={self._draft}"
        else:
            option = f"-XX:SharedArchiveFile={self.path}"
        return f"{shlex.quote(option)} -Xlog:disable"

    def keep(self) -> None:
        """Publish what the JVM wrote. A half-written archive would crash the next one."""
        if self._draft.exists():
            self._draft.replace(self.path)

    def abandon(self) -> None:
        self.recording = False

    def discard_draft(self) -> None:
        self._draft.unlink(missing_ok=True)

    @property
    def _draft(self) -> Path:
        return self.path.with_name(f"{_DRAFT}{os.getpid()}-{self.path.stem}")
