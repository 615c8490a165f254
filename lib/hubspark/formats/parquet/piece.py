"""One request on one file: its footer, and the row groups that are worth reading."""

import contextlib
import functools
import threading
from collections.abc import Iterator

from hubspark.formats.base import Request
from hubspark.formats.parquet.decoding import Group
from hubspark.formats.parquet.footer import WHOLE_FILE, Footer, damage_named
from hubspark.formats.parquet.page_index import locate_pages
from hubspark.formats.parquet.statistics import may_match
from hubspark.formats.schemas import check_fits, needed_columns
from hubspark.hub.download import open_file
from hubspark.hub.files import File, Reader

WHOLE_FILE_FOR_ALL_COLUMNS = 4 << 20
SHARED_FOOTERS = 2

_looking_up = threading.Lock()


class Piece:
    reader: Reader
    footer: Footer

    def __init__(self, file: File, request: Request) -> None:
        self.file = file
        self.request = request
        self.groups: list[Group] = []
        self.skipped_rows = 0  # in groups that the statistics rule out
        self.error: Exception | None = None  # met in the background; raised when its turn comes
        self._resources = contextlib.ExitStack()
        self._lock = threading.Lock()
        self._closed = False
        everything = len(request.columns) == len(request.schema) and request.limit is None
        self._whole_file = WHOLE_FILE_FOR_ALL_COLUMNS if everything else WHOLE_FILE

    def opening_bytes(self) -> int:
        size = self.file.size or 0
        return (size if size <= self._whole_file else size // 64) + (256 << 10)

    def open(self) -> None:
        try:
            with self._lock:
                if self._closed:
                    return
                self.reader = self._resources.enter_context(open_file(self.file))
            self.footer = self._read_footer()
            check_fits(self.footer.schema, self.request, self.file.path)
            with damage_named(self.file):
                self.groups = list(self._choose_groups())
            if self.request.condition:
                locate_pages(self.footer, self.reader, self.groups, list(self.request.columns))
        except Exception as error:
            self.error = error

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._resources.close()

    def _read_footer(self) -> Footer:
        read = functools.partial(Footer, self.file, self.reader, self._whole_file)
        is_cut = self.request.start or self.request.end is not None
        if not (is_cut and self.file.content_hash):
            return read()
        with _looking_up:  # or two threads may each fill the cache with their own
            shared = _shared_footer(self.file)
        with shared.lock:
            shared.footer = shared.footer or read()
            return shared.footer

    def _choose_groups(self) -> Iterator[Group]:
        footer, request = self.footer, self.request
        leaves = footer.leaves(needed_columns(request))
        test = request.condition and may_match(request.condition, footer, request.schema)
        starts = footer.group_starts
        for index, (start, end) in enumerate(zip(starts, [*starts[1:], footer.size], strict=False)):
            if start < request.start or (request.end is not None and start >= request.end):
                continue
            group = footer.metadata.row_group(index)
            if not group.num_rows:
                continue
            if test and not test(group):
                self.skipped_rows += group.num_rows
                continue
            chunks = {leaf: footer.chunk(group, leaf) for leaf in leaves}
            yield Group(index, group.num_rows, max(end - start, 0), chunks)


class _Shared:
    """The footer of a file whose pieces are opened at the same time, or one soon after another."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.footer: Footer | None = None


@functools.lru_cache(SHARED_FOOTERS)
def _shared_footer(file: File) -> _Shared:
    return _Shared()
