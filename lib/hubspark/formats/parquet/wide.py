"""Chosen rows of a column of long strings or bytes, each page unpacked only as far as they reach.

Anything unexpected raises `Unrecognized`, and is then pyarrow's to read or to call damaged.
"""

import contextlib
import math
import os
import struct
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import cramjam
import numpy as np
import pyarrow as pa
from isal import igzip_lib, isal_zlib

from hubspark.formats.base import BATCH_BYTES
from hubspark.formats.parquet.footer import Chunk
from hubspark.formats.parquet.ranges import Ranges, Span
from hubspark.formats.parquet.thrift import MALFORMED, read_struct, read_varint
from hubspark.hub.buffers import allocate

WIDE_ROW = 512  # bytes; shorter values are faster in pyarrow's loop than in Python's
HEADER_BYTES = 16 << 10
MARKS = 512  # in a page, and at least STRAY apart
STRAY = 512  # bytes that a decompressor may scribble ahead of its output; Snappy's 64 are the most


def _by_marks(
    decompress_into: Callable[[Any, Any], int], packed: memoryview, size: int, whole: bool
) -> memoryview:
    """A decompressor that runs out of input fails, but has by then written in order up to there.

    Marks show how far: it came at least to the one before the first that is left standing.
    """
    room, written = allocate(size), None
    words = max(size // MARKS, STRAY) // 8
    marks = np.frombuffer(room, np.uint64, size // 8)[::words]
    if not whole:
        marks[:] = _MARK
    with contextlib.suppress(cramjam.DecompressionError):
        written = decompress_into(packed, room)
    _require((written == size) == whole)
    if whole:
        return room
    _require(len(marks))
    first_standing = int((marks == _MARK).argmax())  # 0 if none stands: nothing is proven
    return room[: max((first_standing - 1) * words * 8 - STRAY, 0)]


def _gunzip(packed: memoryview, size: int, whole: bool) -> memoryview:
    """ISA-L is more than twice as fast as cramjam here."""
    unpacker = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP)
    try:
        content = unpacker.decompress(packed, size + 1)
    except isal_zlib.error:  # type: ignore[misc]
        raise Unrecognized from None
    _require(unpacker.eof == whole and (len(content) == size if whole else len(content) <= size))
    return memoryview(content)


def _unlz4(packed: memoryview, size: int, whole: bool) -> memoryview:
    # If the first four bytes could be the output's size, cramjam starts over with them on failure.
    if not whole and _length_at(packed)[0] <= size:
        return packed[:0]
    decompress_into = partial(cramjam.lz4.decompress_block_into, output_len=size)
    return _by_marks(decompress_into, packed, size, whole)


_DATA, _DICTIONARY, _DATA_V2 = 0, 2, 3
_PLAIN, _PLAIN_DICTIONARY, _RLE, _RLE_DICTIONARY = 0, 2, 3, 8
# Each gives what the first bytes of a page, or all of them, are proven to hold.
_CODECS: dict[str, Callable[[memoryview, int, bool], memoryview] | None] = {
    "UNCOMPRESSED": None,
    "SNAPPY": partial(_by_marks, cramjam.snappy.decompress_raw_into),
    "ZSTD": partial(_by_marks, cramjam.zstd.decompress_into),
    "GZIP": _gunzip,
    "BROTLI": partial(_by_marks, cramjam.brotli.decompress_into),
    "LZ4": _unlz4,
}
_MARK = np.frombuffer(os.urandom(8), np.uint64)[0]
_length_at = struct.Struct("<I").unpack_from


class Unrecognized(Exception):
    pass


def is_wide(chunk: Chunk, rows: int) -> bool:
    return chunk.unpacked >= WIDE_ROW * rows and chunk.details.compression in _CODECS


def likely_spans(chunk: Chunk, rows: Sequence[int], count: int) -> list[Span]:
    """The bytes that very probably hold these rows, of the chunk's `count`."""
    start, data_start, end = chunk[:3]
    if chunk.pages:
        spans = [(start, min(max(data_start, start + HEADER_BYTES), end))] * (start < data_start)
        afters = [*(page.first_row for page in chunk.pages[1:]), count]
        for (at, stop, first), after in zip(chunk.pages, afters, strict=True):
            if first <= (last := rows[bisect_left(rows, after) - 1]) < after:
                size = _likely_size(stop - at, last - first, after - first, chunk)
                spans.append((at, min(at + max(size, HEADER_BYTES), end)))
        return spans
    if _is_all_dictionary(chunk):  # it is in order of first use
        cut = start + _likely_size(data_start - start, rows[-1], count, chunk)
        return [(start, cut), (data_start, end)]
    cut = max(start + _likely_size(end - start, rows[-1], count, chunk), data_start + HEADER_BYTES)
    return [(start, min(cut, end))]


def _is_all_dictionary(chunk: Chunk) -> bool:
    return chunk.end - chunk.data_start < (chunk.end - chunk.start) // 32


def _likely_size(size: int, last: int, count: int, chunk: Chunk) -> int:
    codec, share = chunk.details.compression, (last + 1) / count
    if codec == "LZ4" and not _is_all_dictionary(chunk):  # such pages mislead `_unlz4`
        return size
    margin = 2.5 * math.sqrt(max(share * (1 - share), 0) / count)  # for lengths like documents'
    slack = 48 << 10 if codec == "ZSTD" else 4 * STRAY  # a block is unpacked whole or not at all
    return min(size, max(int(size * (share + margin + 1 / MARKS)) + slack, HEADER_BYTES))


def take(
    ranges: Ranges, chunk: Chunk, rows: Sequence[int], nullable: bool, kind: pa.DataType
) -> Iterator[pa.Array]:
    """The values of these rows, which are in order, of a flat BYTE_ARRAY column."""
    at, first_row = chunk.start, 0
    dictionary: _Page | None = None
    entries: list[int] = []  # of the dictionary, with -1 for null
    try:
        while first_row <= rows[-1]:
            count = None
            if chunk.pages and at >= chunk.data_start:
                at, first_row, count = _page_with(rows[bisect_left(rows, first_row)], chunk)
            page = _Page(ranges, chunk, at, nullable)
            _require(count in (None, page.count))
            at = page.end
            if page.kind == _DICTIONARY:
                _require(not dictionary and not first_row and count is None)
                _require(page.encoding in (_PLAIN, _PLAIN_DICTIONARY))
                dictionary = page
                dictionary.held = ranges.read(page.start, ranges.reach(page.start, page.end))
                continue
            first, after = bisect_left(rows, first_row), bisect_left(rows, first_row + page.count)
            wanted = [row - first_row for row in rows[first:after]]
            first_row += page.count
            if wanted and dictionary and page.encoding in (_PLAIN_DICTIONARY, _RLE_DICTIONARY):
                entries += page.entries(wanted)
            elif wanted:
                _require(page.encoding == _PLAIN)
                if dictionary and entries:
                    yield from dictionary.values(entries, kind)
                    entries = []
                yield from page.values(wanted, kind)
        if dictionary and entries:
            yield from dictionary.values(entries, kind)
    except (*MALFORMED, struct.error):
        raise Unrecognized from None


def _page_with(row: int, chunk: Chunk) -> tuple[int, int, int]:
    """By the page index: where the row's page starts, its first row, and how many it has."""
    index = bisect_right(chunk.pages, row, key=lambda page: page.first_row)
    after = chunk.pages[index].first_row if index < len(chunk.pages) else chunk.details.num_values
    start, _, first_row = chunk.pages[index - 1]
    return start, first_row, after - first_row


def _require(fact: object) -> None:
    if not fact:
        raise Unrecognized


class _Page:
    def __init__(self, ranges: Ranges, chunk: Chunk, at: int, nullable: bool) -> None:
        header_end = min(at + HEADER_BYTES, chunk.end)
        if ranges.reach(at, header_end) < header_end:
            ranges.want([(at, chunk.end)])
        header, length = read_struct(ranges.read(at, header_end))
        self.ranges, self.chunk, self.held = ranges, chunk, memoryview(b"")
        self.kind, self.unpacked = header[1], header[2]
        self.start, self.end = at + length, at + length + header[3]
        self.codec = _CODECS[chunk.details.compression]
        details = header[{_DATA: 5, _DICTIONARY: 7, _DATA_V2: 8}[self.kind]]
        self.count, self.encoding = details[1], details[4 if self.kind == _DATA_V2 else 2]
        self.nullable = nullable and self.kind != _DICTIONARY
        _require(self.start <= self.end <= chunk.end and 0 <= self.unpacked <= chunk.unpacked)
        _require(0 <= self.count <= chunk.details.num_values)
        _require(self.kind != _DATA or not nullable or details[3] == _RLE)
        if self.kind == _DATA_V2:  # its levels come first, and are never compressed
            _require(details[6] == 0 and 0 <= details[5] <= min(header[2], header[3]))
            self.levels = ranges.read(self.start, self.start + details[5])
            self.start, self.unpacked = self.start + details[5], self.unpacked - details[5]
            self.codec = self.codec if details.get(7, True) else None

    def entries(self, rows: list[int]) -> list[int]:
        data, places, _ = self._places(self._unpack(self.end - self.start), rows)
        found = iter(_pick(data[1:], data[0], [place for place in places if place >= 0]))
        return [next(found) if place >= 0 else -1 for place in places]

    def values(self, rows: list[int], kind: pa.DataType) -> Iterator[pa.Array]:
        _require(max(rows) < self.count)
        size, coming = self.end - self.start, self.ranges.reach(self.start, self.end) - self.start
        likely = _likely_size(size, max(rows), self.count, self.chunk)
        near = likely * 0.9 < coming < size and likely < size  # then it is not worth a wait
        first = coming if near else likely
        for cut in sorted({first, min(first + size // 12, size), size}):
            with contextlib.suppress(IndexError, struct.error):  # the rows reach further
                unpacked = self._unpack(cut)
                data, places, count = self._places(unpacked, rows)
                ends = _walk(data, max(places) + 1, count, self.unpacked - len(unpacked))
                return _copy(data, ends, places, kind)
        raise Unrecognized

    def _places(self, data: memoryview, rows: list[int]) -> tuple[memoryview, list[int], int]:
        """The bytes of the values, each row's place among them or -1 for null, and their number."""
        if not self.nullable:
            return data, rows, self.count
        skip = 4 + _length_at(data)[0] if self.kind == _DATA else 0
        levels = data[4:skip] if skip else self.levels
        head, at = read_varint(levels, 0)
        if head == self.count << 1 and levels[at] == 1:  # one run, and no nulls
            return data[skip:], rows, self.count
        present = _pick(levels, 1, range(self.count))
        before = [0, *accumulate(present)]
        return data[skip:], [before[row] if present[row] else -1 for row in rows], before[-1]

    def _unpack(self, cut: int) -> memoryview:
        held = cut <= len(self.held)
        packed = self.held[:cut] if held else self.ranges.read(self.start, self.start + cut)
        if not self.codec:
            _require(self.end - self.start == self.unpacked)
            return packed
        return self.codec(packed, self.unpacked, self.start + cut == self.end)


def _walk(data: memoryview, needed: int, count: int, unseen: int) -> list[int]:
    """Where the first `needed` of `count` values end; each follows its 4-byte length."""
    length_at = np.ndarray(max(len(data) - 3, 0), "<u4", data, strides=(1,)).item  # the quickest
    at = 0
    ends = [0, *[at := at + 4 + length_at(at) for _ in range(needed)]]
    # Damage that shifts the bytes shows in the length that follows, or at the page's end.
    if needed < count:
        _require(at + 4 + length_at(at) <= len(data) + unseen)
    elif unseen:
        raise IndexError
    else:
        _require(at == len(data))
    return ends


def _copy(
    data: memoryview, ends: list[int], places: list[int], kind: pa.DataType
) -> Iterator[pa.Array]:
    values = [data[ends[at] + 4 : ends[at + 1]] if at >= 0 else data[:0] for at in places]
    totals = [0, *accumulate(map(len, values))]
    first = 0
    while first < len(values):
        after = max(first + 1, bisect_left(totals, totals[first] + BATCH_BYTES) - 1)
        bounds = [total - totals[first] for total in totals[first : after + 1]]
        content = allocate(bounds[-1])
        for value, start, end in zip(values[first:after], bounds, bounds[1:], strict=False):
            content[start:end] = value
        valid = None
        if -1 in places:
            valid = pa.py_buffer(np.packbits(np.array(places[first:after]) >= 0, bitorder="little"))
        buffers = [valid, pa.py_buffer(array("i", bounds)), pa.py_buffer(content)]
        yield pa.Array.from_buffers(kind, after - first, buffers)
        first = after


def _pick(data: memoryview, width: int, places: Sequence[int]) -> list[int]:
    """The numbers at these places, in order, in Parquet's mix of repeated and bit-packed runs."""
    _require(width <= 32)
    numbers: list[int] = []
    at = after = packed = 0
    for place in places:
        while place >= after:
            head, at = read_varint(data, at)
            packed, length = head & 1, head >> 1
            size = length * width if packed else (width + 7) // 8
            run, at = data[at : at + size], at + size
            first, after = after, after + length * (8 if packed else 1)
            _require(len(run) == size and length)
        bit = (place - first) * width * packed
        number = int.from_bytes(run[bit >> 3 : (bit >> 3) + 5], "little") >> (bit & 7)
        _require(packed or not number >> width)
        numbers.append(number & ((1 << width) - 1))
    return numbers
