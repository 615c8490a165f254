"""Parts of a file, fetched in the background before a decoder asks for them."""

import bisect
import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter

from hubspark.hub.buffers import allocate
from hubspark.hub.fetchers import Fetch
from hubspark.hub.files import Reader

Span = tuple[int, int]  # from a byte, up to a byte

LARGEST_REQUEST = 4 << 20  # more is faster over several connections
SMALLEST_STREAMED = 256 << 10
HELD_BYTES = 64 << 20  # more than this is streamed: fetched shortly ahead, and dropped behind

_START = attrgetter("start")


@dataclass(slots=True, eq=False)
class _Block:
    start: int
    end: int
    content: Fetch | memoryview | None = None
    stream: "_Stream | None" = None


@dataclass(slots=True)
class _Stream:
    blocks: list[_Block]  # those not yet passed
    ahead: int  # how many of them to have under way


class Ranges:
    """Any byte can be read; one that nobody asked for in advance costs a wait. For one thread."""

    def __init__(self, reader: Reader, known: tuple[int, memoryview] | None = None) -> None:
        self.reader = reader
        self._blocks: list[_Block] = []  # in order, and without overlap
        if known:
            self._blocks.append(_Block(known[0], known[0] + len(known[1]), known[1]))

    def want(self, *lanes: Sequence[Span], gap: int = 0, held: int = HELD_BYTES) -> None:
        """Start to fetch. The spans of a lane will be read in order, and the lanes side by side.

        Spans that lie within `gap` bytes of each other share a request.
        """
        total, at_once = sum(map(size_of, lanes)), list[Span]()
        for lane in lanes:
            if total > held and size_of(lane) > 2 * SMALLEST_STREAMED:
                self._stream(lane, gap, held * size_of(lane) // total)
            else:
                at_once += lane
        for block in self._add(at_once, gap, LARGEST_REQUEST):
            block.content = Fetch(self.reader, block.start, block.end)

    def _stream(self, lane: Sequence[Span], gap: int, held: int) -> None:
        if blocks := self._add(lane, gap, min(max(held // 8, SMALLEST_STREAMED), LARGEST_REQUEST)):
            typical = sum(block.end - block.start for block in blocks) // len(blocks)
            stream = _Stream(blocks, max(2, held // typical - 1))
            for block in blocks:
                block.stream = stream
            self._advance(stream, blocks[0])

    def _add(self, spans: Iterable[Span], gap: int, largest: int) -> list[_Block]:
        blocks: list[_Block] = []
        for start, end in self._missing(spans):
            near = blocks and start - blocks[-1].end <= gap and end - blocks[-1].start <= largest
            if near and self._index(blocks[-1].start) == self._index(start):  # nothing in between
                blocks[-1].end = end
            else:
                blocks += _cut(start, end, largest)
        self._blocks = sorted(self._blocks + blocks, key=_START)
        return blocks

    def forget_streamed(self) -> None:
        """Their bytes are gone, so a second reading must ask for them again."""
        self._blocks = [block for block in self._blocks if not block.stream]

    def _missing(self, spans: Iterable[Span]) -> list[Span]:
        """What is neither here nor under way."""
        missing, done = [], 0
        for start, end in sorted(spans):
            start = max(start, done)
            while (start := self.reach(start, end)) < end:
                following = self._index(start) + 1
                last = following == len(self._blocks)
                stop = end if last else min(end, self._blocks[following].start)
                missing.append((start, stop))
                start = stop
            done = max(done, end)
        return missing

    def reach(self, start: int, end: int) -> int:
        """How far, from `start` towards `end`, every byte is here or under way."""
        while start < end and (index := self._index(start)) >= 0:
            if self._blocks[index].end <= start:
                break
            start = self._blocks[index].end
        return min(start, end)

    def _index(self, position: int) -> int:
        return bisect.bisect_right(self._blocks, position, key=_START) - 1

    def read(self, start: int, end: int) -> memoryview:
        index = self._index(start)
        if index >= 0 and end <= (block := self._blocks[index]).end:
            return self._content(block)[start - block.start : end - block.start]
        if self.reach(start, end) < end:
            self.want([(start, end)])
        whole = allocate(end - start)
        at = start
        while at < end:
            stop = min(end, self._blocks[self._index(at)].end)
            whole[at - start : stop - start] = self.read(at, stop)
            at = stop
        return whole

    def _content(self, block: _Block) -> memoryview:
        if block.stream:
            self._advance(block.stream, block)
        if block.content is None:  # passed, and wanted after all
            return self.reader.read(block.start, block.end)
        if not isinstance(block.content, memoryview):
            block.content = block.content.result()
        return block.content

    def _advance(self, stream: _Stream, current: _Block) -> None:
        # The block before stays: a page's header is read with some of what follows it.
        while len(stream.blocks) > 1 and stream.blocks[1].start < current.start:
            stream.blocks.pop(0).content = None
        for block in stream.blocks[: stream.ahead + 1]:
            if block.content is None:
                block.content = Fetch(self.reader, block.start, block.end)


def size_of(spans: Iterable[Span]) -> int:
    return sum(end - start for start, end in spans)


def _cut(start: int, end: int, largest: int) -> Iterator[_Block]:
    size = -((start - end) // -((start - end) // largest))  # equal parts, rounded up
    return (_Block(at, min(at + size, end)) for at in range(start, end, size))


class Source(io.RawIOBase):
    """`Ranges` as the file that pyarrow reads, without a copy."""

    def __init__(self, ranges: Ranges) -> None:
        self._ranges = ranges
        self._size = ranges.reader.size()
        self._position = 0

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def tell(self) -> int:
        return self._position

    def read(self, size: int = -1) -> memoryview:
        start = min(self._position, self._size)
        self._position = min(start + size, self._size)
        return self._ranges.read(start, self._position)
