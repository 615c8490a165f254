"""The upload half of Xet's storage protocol: enough for the real `hf_xet` client to store files."""

import contextlib
import hashlib
import mmap
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import lz4.frame

ENTRY = 48  # every record of a shard has this size
BOOKEND = b"\xff" * 32
WITH_VERIFICATION, WITH_SHA256 = 1 << 31, 1 << 30


def hash_text(raw: bytes) -> str:
    return "".join(f"{word:016x}" for word in struct.unpack("<4Q", raw))


def ungroup(grouped: bytes) -> bytes:
    """Undo byte grouping, which stores every fourth byte together."""
    plain, at = bytearray(len(grouped)), 0
    for lane in range(4):
        count = len(range(lane, len(plain), 4))
        plain[lane::4] = grouped[at : at + count]
        at += count
    return bytes(plain)


def chunks(xorb: mmap.mmap, first: int, end: int) -> Iterator[bytes]:
    at = 0
    for index in range(end):
        size, scheme = int.from_bytes(xorb[at + 1 : at + 4], "little"), xorb[at + 4]
        if index >= first:
            body = xorb[at + 8 : at + 8 + size]
            body = lz4.frame.decompress(body) if scheme else body
            yield ungroup(body) if scheme == 2 else body
        at += 8 + size


class Blob(NamedTuple):
    hash: str
    size: int


def identity(stat: os.stat_result) -> str:
    """Stands in for the hash of a file put straight on disk, which may be gigabytes long."""
    return hashlib.sha256(f"{stat.st_ino}:{stat.st_size}:{stat.st_mtime_ns}".encode()).hexdigest()


class XetStore:
    """Every file seen or uploaded, hard-linked under its hash so that it outlives its path."""

    def __init__(self, folder: Path) -> None:
        self.xorbs, self.files = folder / "xorbs", folder / "files"
        for path in (self.xorbs, self.files):
            path.mkdir(parents=True, exist_ok=True)
        (self.files / ("0" * 64)).touch()  # the empty file's hash
        self._hashes: dict[str, str] = {}  # by identity

    def keep(self, file: str | Path) -> Blob:
        stat = os.stat(file)
        key = identity(stat)
        if key not in self._hashes:
            with contextlib.suppress(FileExistsError):
                os.link(os.path.realpath(file) if os.path.islink(file) else file, self.files / key)
            self._hashes[key] = key
        return Blob(self._hashes[key], stat.st_size)

    def register(self, shard: bytes) -> None:
        at = ENTRY
        while shard[at : at + 32] != BOOKEND:
            file = self.files / hash_text(shard[at : at + 32])
            flags, terms = struct.unpack_from("<II", shard, at + 32)
            at += ENTRY
            # A test may have damaged the stored copy through one of its links.
            if not file.exists() or self._hashes.get(identity(file.stat())) != file.name:
                self._assemble(file, shard[at : at + terms * ENTRY])
            at += terms * ENTRY * (2 if flags & WITH_VERIFICATION else 1)
            if flags & WITH_SHA256:
                alias = self.files / hash_text(shard[at : at + 32])
                if alias != file:
                    alias.unlink(missing_ok=True)
                    alias.hardlink_to(file)
                at += ENTRY

    def _assemble(self, file: Path, terms: bytes) -> None:
        file.unlink(missing_ok=True)
        with file.open("wb") as out:
            for xorb, _, _, first, end in struct.iter_unpack("<32s4I", terms):
                with (
                    (self.xorbs / hash_text(xorb)).open("rb") as stored,
                    mmap.mmap(stored.fileno(), 0, access=mmap.ACCESS_READ) as content,
                ):
                    out.writelines(chunks(content, first, end))
        self._hashes[identity(file.stat())] = file.name
