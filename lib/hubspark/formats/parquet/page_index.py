"""Where the pages of long text columns lie: by the file's index, or from header to header."""

import contextlib
from itertools import pairwise

from hubspark.formats.parquet import thrift
from hubspark.formats.parquet.decoding import Group, wide_leaves
from hubspark.formats.parquet.footer import Chunk, Footer, PageLocation
from hubspark.formats.parquet.ranges import Ranges
from hubspark.formats.parquet.wide import HEADER_BYTES
from hubspark.hub.files import Reader

LEAST_PAGED_BYTES = 1 << 20  # in a chunk's data pages
BYTES_PER_CHUNK = (
    100 << 10
)  # of file: with less, to parse the footer again costs more than it saves
LARGEST_INDEX = 1 << 20
PAGE_ROWS = 1024  # pyarrow has long put this many in a page, however large they are
MOST_STEPS = 20  # from header to header, each a round trip
FEW_ROWS = 4  # kept of a page: with more, nearly all of it is needed anyway


def locate_pages(footer: Footer, reader: Reader, groups: list[Group], columns: list[str]) -> None:
    """Fill in `Chunk.pages`. An index that makes no sense is ignored."""
    if footer.metadata.num_row_groups * len(footer.paths) * BYTES_PER_CHUNK > footer.size:
        return
    indexed = [
        (group, leaf)
        for leaf in wide_leaves(footer, groups, columns)
        for group in groups
        if (chunk := group.chunks[leaf]).end - chunk.data_start >= LEAST_PAGED_BYTES
        and chunk.details.has_offset_index
    ]
    if not indexed:
        return
    with contextlib.suppress(*thrift.MALFORMED):
        spans = [footer.offset_index_span(group.index, leaf) for group, leaf in indexed]
        if not all(
            0 < start < end <= min(footer.size, start + LARGEST_INDEX) for start, end in spans
        ):
            return
        ranges = Ranges(reader, footer.tail)
        ranges.want(*([span] for span in spans), gap=LARGEST_INDEX)
        for (group, leaf), span in zip(indexed, spans, strict=True):
            entries = thrift.read_struct(ranges.read(*span))[0][1]
            pages = [PageLocation(entry[1], entry[1] + entry[2], entry[3]) for entry in entries]
            if _tile(pages, group.chunks[leaf], group.rows):
                group.chunks[leaf] = group.chunks[leaf]._replace(pages=pages)


def worth_stepping(group: Group, leaf: int) -> bool:
    chunk, pages = group.chunks[leaf], group.rows / PAGE_ROWS
    large = chunk.end - chunk.data_start >= pages * LEAST_PAGED_BYTES
    return large and not chunk.pages and 2 < pages < MOST_STEPS and group.kept() < FEW_ROWS * pages


def step_through_pages(reader: Reader, group: Group, leaf: int) -> None:
    """Fill in `Chunk.pages` of a flat column that has no index."""
    chunk, pages = group.chunks[leaf], list[PageLocation]()
    at, row = chunk.data_start, 0
    with contextlib.suppress(*thrift.MALFORMED):
        while chunk.data_start <= at < chunk.end and len(pages) <= MOST_STEPS:
            header, length = thrift.read_struct(reader.read(at, min(at + HEADER_BYTES, chunk.end)))
            pages.append(PageLocation(at, at + length + header[3], row))
            at, row = pages[-1].end, row + (header.get(5) or header[8])[1]  # values, in v1 or v2
        if _tile(pages, chunk, group.rows):
            group.chunks[leaf] = chunk._replace(pages=pages)


def _tile(pages: list[PageLocation], chunk: Chunk, rows: int) -> bool:
    after = PageLocation(chunk.end, chunk.end, rows)
    return (pages[0].start, pages[0].first_row) == (chunk.data_start, 0) and all(
        page.start < page.end == following.start and page.first_row < following.first_row
        for page, following in pairwise([*pages, after])
    )
