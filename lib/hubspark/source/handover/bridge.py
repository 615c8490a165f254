"""Our files under a URL scheme that `datasets` can open.

It then gets our retries, pinned versions and counters, and never sees the token.
"""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, BinaryIO

import fsspec
from fsspec.spec import AbstractBufferedFile, AbstractFileSystem

from hubspark.hub.download import open_file
from hubspark.hub.files import File

PROTOCOL = "hubspark"
BLOCK = 4 << 20
_numbers = itertools.count()
_lent: dict[str, tuple[File, ExitStack]] = {}


@contextmanager
def lend(files: Sequence[File]) -> Iterator[str]:
    """Gives the prefix that makes a URL of each file's path."""
    prefix = f"{PROTOCOL}://{next(_numbers)}/"
    with ExitStack() as opened:
        for file in files:
            _lent[prefix + file.path] = file, opened
            opened.callback(_lent.pop, prefix + file.path, None)
        yield prefix


class _Files(AbstractFileSystem):
    protocol = PROTOCOL

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return path if path.startswith(f"{PROTOCOL}://") else f"{PROTOCOL}://{path}"

    def glob(self, path: str, **_: Any) -> list[str]:
        return [path]  # a name with brackets is still a name

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        if path not in _lent:
            raise FileNotFoundError(path)
        return {"name": path, "size": _lent[path][0].size, "type": "file"}

    def _open(self, path: str, mode: str = "rb", **_: Any) -> "_File":
        return _File(self, path, *_lent[self.info(path)["name"]])


class _File(AbstractBufferedFile):
    def __init__(self, files: _Files, path: str, file: File, opened: ExitStack) -> None:
        self._reader, self._opened = opened.enter_context(open_file(file)), opened
        self._stream: BinaryIO | None = None
        self._fetched_to = -1
        super().__init__(files, path, block_size=BLOCK, size=self._reader.size())

    def _fetch_range(self, start: int, end: int) -> bytes:
        """A reader that goes on where it stopped, as in a tar file, gets bytes fetched ahead."""
        end = min(end, self.size)
        in_order, self._fetched_to = start == self._fetched_to, end
        if in_order:
            self._stream = self._stream or self._opened.enter_context(self._reader.stream(start))
            return self._stream.read(end - start)
        if self._stream:
            self._stream.close()
            self._stream = None
        return bytes(self._reader.read(start, end))


fsspec.register_implementation(PROTOCOL, _Files, clobber=True)
