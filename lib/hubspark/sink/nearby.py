"""Copies of small staged blobs on the driver's disk, which spare the merge their download.

Only a cache: workers on other machines do not find its folder, and it stops at a fixed size.
"""

import os
import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hubspark.hub.files import File
from hubspark.hub.store import Blob, Upload, this_machine
from hubspark.processes import leftovers

MOST_BYTES = 1 << 30
LEAST_FREE_BYTES = 4 << 30


@dataclass(frozen=True)
class Nearby:
    folder: Path | None = None  # None keeps nothing

    @classmethod
    def create(cls) -> "Nearby":
        prefix = f"hubspark-staged-{this_machine()}-"
        with suppress(OSError):
            for folder in leftovers(Path(tempfile.gettempdir()), prefix):
                cls(folder).remove()
            return cls(Path(tempfile.mkdtemp(prefix=f"{prefix}{os.getpid()}-")))
        return cls()

    def remove(self) -> None:
        if self.folder:
            shutil.rmtree(self.folder, ignore_errors=True)

    def copying(self, upload: Upload, largest: int) -> Upload:
        if self.folder and self.folder.is_dir():
            return _Copying(upload, self.folder, largest)
        return upload

    def find(self, blob: Blob) -> File | None:
        with suppress(OSError):
            if self.folder and (copy := _path(self.folder, blob)).stat().st_size == blob.size:
                return File(blob.path, blob.size, "", str(copy))
        return None


class _Copying:
    def __init__(self, upload: Upload, folder: Path, largest: int) -> None:
        self._upload, self._folder, self._largest = upload, folder, largest
        self._written: list[bytes] = []
        self._size = 0

    def write(self, data: bytes) -> None:
        self._upload.write(data)
        self._size += len(data)
        self._written.append(data)
        if self._size > self._largest:
            self._written.clear()

    def finish(self) -> Blob:
        blob = self._upload.finish()
        with suppress(OSError):
            if self._written and self._has_room():
                with _path(self._folder, blob).open("wb") as file:
                    file.writelines(self._written)
        return blob

    def _has_room(self) -> bool:
        used = sum(file.stat().st_size for file in self._folder.iterdir())
        free = shutil.disk_usage(self._folder).free
        return used + self._size <= MOST_BYTES and free >= LEAST_FREE_BYTES


def _path(folder: Path, blob: Blob) -> Path:
    return folder / blob.path.rpartition("/")[2]
