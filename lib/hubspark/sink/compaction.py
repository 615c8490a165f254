"""Which staged blobs are published as they are, and how the rest is shared out for merging.

Only the blobs of one commit are merged. A published file stays as it is, so that a job further
down, which goes by this output's files, never meets the same rows in a new one.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from hubspark.hub.store import Blob
from hubspark.sink.layout import Key, Layout
from hubspark.sink.staged import Block, Receipt

FEW_FILES = 64  # up to this many for a key, smaller ones are worth keeping
BATCH_BYTES = 32 << 20  # of small keys, for one merge
LAYER_BYTES = 128 << 20  # of the mixed blocks that one key is merged from, in memory


class Fragment(NamedTuple):
    order: int  # among all of this commit
    unit: int
    blob: Blob
    block: Block


class Finished(NamedTuple):
    """A file that only lacks its name."""

    order: int
    key: Key
    blob: Blob
    rows: int
    spans: list[int] | None


@dataclass
class Batch:
    """The work of one merge: one file for each key from `first_key` up to `end_key`."""

    first_key: Key = ""
    end_key: Key | None = None
    fragments: list[Fragment] = field(default_factory=list)


def plan(
    receipts: Iterable[tuple[int, Receipt]], layout: Layout
) -> tuple[list[Finished], list[Batch]]:
    """`receipts` come with their units, in the order of their rows."""
    by_key: defaultdict[Key, list[Fragment]] = defaultdict(list)
    mixed: list[Fragment] = []
    blocks = ((u, s.blob, block) for u, r in receipts for s in r.staged for block in s.blocks)
    for order, (unit, blob, block) in enumerate(blocks):
        fragment = Fragment(order, unit, blob, block)
        (mixed if block.mixed else by_key[block.first_key]).append(fragment)

    finished, batches, remainders = [], [], {}
    for key, fragments in by_key.items():
        for group, full in _files(fragments, smallest_file(layout, len(fragments)), layout):
            order, unit, blob, block = group[0]
            if len(group) == 1 and block.size == blob.size and (full or not mixed):
                finished.append(Finished(order, key, blob, block.rows, [unit, block.rows]))
            elif full:
                batches.append(Batch(fragments=group))
            else:
                remainders[key] = group
    for layers, thickness in _stacks(mixed):
        batches += _key_ranges(remainders, layers, max(BATCH_BYTES, thickness))
        remainders = {}
    return finished, batches


def smallest_file(layout: Layout, fragments: int) -> int:
    """The size from which one of a key's fragments is published as it is."""
    return layout.file_bytes // (64 if fragments <= FEW_FILES else 8)


def _files(
    fragments: list[Fragment], smallest: int, layout: Layout
) -> Iterator[tuple[list[Fragment], bool]]:
    """One key's fragments in groups that make a file each, and whether the file is full."""
    group: list[Fragment] = []
    size = 0
    for fragment in fragments:
        stands_alone = fragment.block.size == fragment.blob.size >= smallest
        # Without partitions the rows keep their order, so only neighbours are merged.
        if group and (
            not layout.key_columns
            if stands_alone
            else size + fragment.block.size > layout.file_bytes // 2
        ):
            yield group, True
            group, size = [], 0
        if stands_alone:
            yield [fragment], True
        else:
            group.append(fragment)
            size += fragment.block.size
    if group:
        yield group, False


def _stacks(mixed: list[Fragment]) -> Iterator[tuple[list[Fragment], int]]:
    """Mixed blocks in groups that are merged apart, and the most bytes of them around any key.

    Each buffer of a task lays one layer of blocks over the keys, and a merge decodes a block of
    every layer. So very many layers make further files, rather than need more memory.
    """
    stack: list[Fragment] = []
    below = layer = 0
    for fragment in mixed:
        if stack and fragment.block.first_key <= stack[-1].block.last_key:
            below, layer = below + layer, 0
            if below >= LAYER_BYTES:
                yield stack, below
                stack, below = [], 0
        stack.append(fragment)
        layer = max(layer, fragment.block.decoded)
    yield stack, below + layer


def _key_ranges(
    remainders: dict[Key, list[Fragment]], mixed: list[Fragment], size: int
) -> list[Batch]:
    """Packs are sorted by key, so a range of keys is few stretches of each."""
    weights = [(key, sum(f.block.size for f in group)) for key, group in remainders.items()]
    weights += [(f.block.first_key, f.block.decoded) for f in mixed]
    starts: list[Key] = []
    room = 0
    for key, alike in groupby(sorted(weights), itemgetter(0)):
        weight = sum(each for _, each in alike)
        if weight > room or not starts:
            starts.append(key)
            room = size
        room -= weight
    batches = [Batch(start, end) for start, end in zip(starts, [*starts[1:], None], strict=False)]
    for fragment in [*(f for group in remainders.values() for f in group), *mixed]:
        first = bisect_right(starts, fragment.block.first_key) - 1
        for batch in batches[first : bisect_right(starts, fragment.block.last_key)]:
            batch.fragments.append(fragment)
    return batches
