"""What a file's footer says: its schema, and where each column of each row group lies."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from hubspark.errors import DamagedFileError, InputError
from hubspark.formats.parquet import thrift
from hubspark.formats.parquet.ranges import Ranges, Span
from hubspark.hub.files import File, Reader

WHOLE_FILE = 512 << 10  # up to here, a second request costs more than the bytes that it saves
FIRST_TAIL = 64 << 10
FOOTER_PART = 512 << 10  # all else waits for the footer, so it comes over several connections
LARGEST_FOOTER = 512 << 20


class PageLocation(NamedTuple):
    start: int
    end: int
    first_row: int


class Chunk(NamedTuple):
    """One leaf column of one row group."""

    start: int
    data_start: int  # after the dictionary page, if there is one
    end: int
    unpacked: int  # bytes before compression
    details: pq.ColumnChunkMetaData
    pages: Sequence[PageLocation] = ()  # its data pages, if they were looked up


class Footer:
    def __init__(self, file: File, reader: Reader, whole_file: int = WHOLE_FILE) -> None:
        self.size = size = reader.size()
        start = 0 if size <= whole_file else max(size - FIRST_TAIL, 0)
        self.tail = (start, reader.read(start, size))
        ranges = Ranges(reader, self.tail)
        length = _footer_length(file, self.tail[1], size)
        part = max(FOOTER_PART, length // 16)
        for at in range(size - length - 8, start, part):
            ranges.want([(at, min(at + part, start))])
        with damage_named(file):
            self._encoded = ranges.read(size - length - 8, size)
            parser = open_parser(pa.BufferReader(self._encoded))
            self.metadata: pq.FileMetaData = parser.metadata
            self.schema: pa.Schema = parser.schema_arrow
            self.paths = [tuple(path) for path in parser.column_paths]
        self._leaves: dict[str, list[int]] = {}
        for leaf, path in enumerate(self.paths):
            self._leaves.setdefault(path[0], []).append(leaf)

    def leaves(self, columns: Iterable[str]) -> list[int]:
        """The leaf columns that make up those of `columns` that the file has."""
        return [leaf for column in columns for leaf in self._leaves.get(column, ())]

    def groups(self) -> list[pq.RowGroupMetaData]:
        return list(map(self.metadata.row_group, range(self.metadata.num_row_groups)))

    @cached_property
    def group_starts(self) -> list[int]:
        """The byte at which each row group begins, which decides the piece that it belongs to."""
        groups = self.groups()
        rows = [group.num_rows for group in groups]
        # Some writers leave the total at 0.
        if min(rows, default=0) < 0 or sum(rows) != self.metadata.num_rows != 0:
            raise pa.ArrowInvalid("its row groups do not add up to its number of rows")
        return [self.chunk(group, 0).start if self.paths else 0 for group in groups]

    def column_bytes(self) -> dict[str, int]:
        groups = self.groups()
        return {
            name: sum(g.column(leaf).total_compressed_size for g in groups for leaf in leaves)
            for name, leaves in self._leaves.items()
        }

    def offset_index_span(self, group: int, leaf: int) -> Span:
        chunk = self._fields[4][group][1][leaf]  # row_groups, columns
        return chunk[4], chunk[4] + chunk[5]  # offset_index_offset, offset_index_length

    @cached_property
    def _fields(self) -> dict[int, Any]:
        return thrift.read_struct(self._encoded)[0]

    def chunk(self, group: pq.RowGroupMetaData, leaf: int) -> Chunk:
        details = group.column(leaf)
        start = data_start = details.data_page_offset
        if 0 < (details.dictionary_page_offset or 0) < data_start:
            start = details.dictionary_page_offset
        end = start + details.total_compressed_size
        if not 0 <= start <= end <= self.size:
            raise pa.ArrowInvalid("a column lies outside the file")
        return Chunk(start, data_start, end, details.total_uncompressed_size, details)


def open_parser(source: object, **options: object) -> pq.ParquetReader:
    parser = pq.ParquetReader()
    # Spark writes INT96 for dates that nanoseconds cannot reach.
    parser.open(source, coerce_int96_timestamp_unit="us", pre_buffer=False, **options)
    return parser


def _footer_length(file: File, tail: memoryview, size: int) -> int:
    if tail[-4:] == b"PARE":
        raise InputError(f"{file.path} is encrypted Parquet, which hubspark cannot read.")
    length = int.from_bytes(tail[-8:-4], "little")
    if tail[-4:] != b"PAR1" or length + 12 > size:
        pointer = tail[:24] == b"version https://git-lfs."
        cause = "a Git LFS pointer; run `git lfs pull`" if pointer else "cut off, or is not Parquet"
        raise DamagedFileError(f"{file.path} is {cause}.")
    if length > LARGEST_FOOTER:
        raise InputError(
            f"{file.path} has a footer of {length >> 20} MiB; the limit is {LARGEST_FOOTER >> 20}."
        )
    return length


@contextlib.contextmanager
def damage_named(file: File) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise DamagedFileError(f"{file.path} is damaged: {cause}") from None
