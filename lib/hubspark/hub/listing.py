"""Which files a dataset repository, a bucket or a local folder holds."""

import os
import posixpath
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any
from urllib.parse import parse_qsl, quote, urlsplit

from hubspark.errors import InputError
from hubspark.hub.access import Access
from hubspark.hub.calls import NotFoundError, request
from hubspark.hub.files import File, local_hash
from hubspark.hub.location import Location

MOST_FILES = 2_000_000
ONE_PAGE = PATHS_PER_CALL = 1000


@dataclass(frozen=True)
class Place:
    """A location that exists, and for a dataset is pinned to one commit."""

    location: Location
    restricted: bool = False
    gated: bool = False

    @property
    def commit(self) -> str | None:
        return self.location.revision


def pin(location: Location, access: Access) -> Place:
    """Raises NotFoundError if there is no such repository, bucket or revision."""
    if location.kind == "local":
        return Place(location)
    route = f"{location.kind}s/{location.repo}"
    if location.kind == "bucket":
        return Place(location, request(access, "GET", route, location).json()["private"])
    wanted = {"expand": ["sha", "private", "gated"]}  # else the reply names every file
    route += f"/revision/{_revision(location)}"
    info = request(access, "GET", route, location, params=wanted).json()
    gated = bool(info.get("gated"))
    return Place(replace(location, revision=info["sha"]), gated or info["private"], gated)


def walk(location: Location, access: Access) -> list[File]:
    """Every file under a pinned folder, hidden ones too, sorted. Empty if it is absent."""
    found = (item for item in _items(location, access, deep=True) if isinstance(item, File))
    return sorted(_at_most(found, location), key=lambda file: file.path)


def walk_if_small(location: Location, access: Access) -> list[File] | None:
    """None if the files do not fit one page of a listing."""
    items = list(islice(_items(location, access, deep=True), ONE_PAGE))
    return [item for item in items if isinstance(item, File)] if len(items) < ONE_PAGE else None


def children(location: Location, access: Access) -> tuple[list[File], list[str]]:
    """The files, and the names of the folders, directly in a folder."""
    items = _at_most(_items(location, access, deep=False), location)
    files = sorted((item for item in items if isinstance(item, File)), key=lambda file: file.path)
    return files, sorted(item for item in items if isinstance(item, str))


def find_files(location: Location, paths: Iterable[str], access: Access) -> dict[str, File]:
    """Look files up by their paths under a folder. This does not lag, as a listing may."""
    if location.kind == "local":
        found = (_local_item(os.path.join(location.path, path), path) for path in paths)
        return {item.path: item for item in found if isinstance(item, File)}
    files: dict[str, File] = {}
    full_paths = (posixpath.join(location.path, path) for path in paths)
    route, body = f"buckets/{location.repo}/paths-info", "json"
    if location.kind == "dataset":
        route, body = f"datasets/{location.repo}/paths-info/{_revision(location)}", "data"
    while some := list(islice(full_paths, PATHS_PER_CALL)):
        entries = request(access, "POST", route, location, **{body: {"paths": some}}).json()
        items = _remote_items(entries, location, access)
        files |= {item.path: item for item in items if isinstance(item, File)}
    return files


def address_of(location: Location, access: Access) -> str:
    """Where the bytes of a file are read."""
    if location.kind == "local":
        return location.path
    revision = f"{_revision(location)}/" if location.kind == "dataset" else ""
    repo = f"{access.endpoint}/{location.kind}s/{location.repo}"
    return f"{repo}/resolve/{revision}{quote(location.path)}"


def _revision(location: Location) -> str:
    return quote(location.revision or "main", safe="")


def _at_most(items: Iterable[Any], location: Location) -> list[Any]:
    found = list(islice(items, MOST_FILES + 1))
    if len(found) > MOST_FILES:
        raise InputError(
            f"{location} holds more than {MOST_FILES:,} files. "
            "Name a deeper folder, or use --files-from."
        )
    return found


def _items(location: Location, access: Access, deep: bool) -> Iterator[File | str]:
    if location.kind == "local":
        yield from _local_items(location.path, "", deep, frozenset())
        return
    params: dict[str, Any] = {"recursive": deep}
    if location.kind == "dataset":
        route = f"datasets/{location.repo}/tree/{_revision(location)}"
        folder = location.path
    else:
        route, params["limit"] = f"buckets/{location.repo}/tree", 5000
        folder = location.path and f"{location.path}/"  # a bucket matches by string prefix
    route += folder and f"/{quote(folder, safe='')}"
    while True:
        try:
            page = request(access, "GET", route, location, params=params)
        except NotFoundError as error:
            if error.missing == "path" and "cursor" not in params:
                return
            raise
        yield from _remote_items(page.json(), location, access)
        if "next" not in page.links:
            return
        # Only the query: a mirror's link may name another host, which must not get the token.
        params |= dict(parse_qsl(urlsplit(page.links["next"]["url"]).query))


def _remote_items(
    entries: list[dict[str, Any]], location: Location, access: Access
) -> Iterator[File | str]:
    folder = location.path and f"{location.path}/"
    base = address_of(replace(location, path=folder), access)
    for entry in entries:
        if not entry["path"].startswith(folder):
            continue
        path = entry["path"][len(folder) :]
        if entry["type"] != "file":
            yield path.rstrip("/")
            continue
        content_hash = (entry.get("lfs") or {}).get("oid") or entry.get("xetHash") or entry["oid"]
        yield File(path, entry["size"], content_hash, base + quote(path), access)


def _local_items(
    folder: str, prefix: str, deep: bool, above: frozenset[str]
) -> Iterator[File | str]:
    """Links are followed, as in a Hub cache, except those that lead back up."""
    real = os.path.realpath(folder)
    if real in above:
        return
    try:
        names = os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        raise InputError(f"Cannot list {folder}: {error.strerror}.") from None
    for name in names:
        path = os.path.join(folder, name)
        item = None if name == ".git" else _local_item(path, prefix + name)
        if isinstance(item, str) and deep:
            yield from _local_items(path, f"{item}/", deep, above | {real})
        elif item is not None:
            yield item


def _local_item(path: str, name: str) -> File | str | None:
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        if os.path.islink(path) and not os.path.basename(path).startswith("."):
            raise InputError(f"{path} is a link to a file that is missing.") from None
        return None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if stat.S_ISREG(status.st_mode):
        return File(name, status.st_size, local_hash(status), path)
    return name if stat.S_ISDIR(status.st_mode) else None
