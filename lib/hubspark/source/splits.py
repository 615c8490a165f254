"""Cutting an input into the work of single tasks."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from hubspark.formats.base import Format
from hubspark.source.selection import Entry

WANTED_SPLITS = 32
SMALLEST_SPLIT = 8 << 20
LARGE_SPLIT = 3 << 30
MOST_LARGE_SPLITS = 128  # beyond so many, splits grow, and a task opens its next file in passing
LARGEST_SPLIT = 16 << 30  # what a kill can lose of one task's work
FULL_HAND = 8  # splits
OPENING_COST = 256 << 10  # what a file's first requests are worth in bytes
UNLISTED_SIZE = 128 << 20  # assumed for a URL from a list


@dataclass(frozen=True)
class Piece:
    """The rows of a file's blocks that begin from byte `start` up to `end`."""

    entry: Entry
    start: int = 0
    end: int | None = None  # None is the end of the file

    @property
    def size(self) -> int:
        whole = self.entry.file.size
        end = self.end if self.end is not None else UNLISTED_SIZE if whole is None else whole
        return end - self.start


Split = tuple[Piece, ...]


def plan_splits(pieces: Iterable[Piece], format: Format) -> list[Split]:
    """Balance pieces by bytes, in order.

    Only the listing decides, never cores or columns, so a row's position is repeatable.
    """
    pieces = list(pieces)
    total = sum(piece.size + OPENING_COST for piece in pieces)
    ceiling = min(max(total // MOST_LARGE_SPLITS, LARGE_SPLIT), LARGEST_SPLIT)
    target = min(max(total // WANTED_SPLITS, SMALLEST_SPLIT), ceiling)
    splits: list[list[Piece]] = []
    room = 0
    for piece in pieces:
        for part in _cut(piece, target) if format.splittable(piece.entry.file) else [piece]:
            if part.size > room or not splits:
                splits.append([])
                room = target
            splits[-1].append(part)
            room -= part.size + OPENING_COST
    return [tuple(split) for split in splits]


def hand_sizes(splits: Sequence[Split], slots: int, fetched_share: float) -> list[int]:
    """How many splits each task takes, in rounds that keep every slot busy to the end."""
    largest = max((sum(piece.size for piece in split) for split in splits), default=0)
    most = max(int(LARGE_SPLIT / (largest * fetched_share + 1)), 1)
    in_a_round = slots * min(most, FULL_HAND)
    rounds = max(math.ceil(len(splits) / in_a_round), 2)  # so that a checkpoint comes halfway
    count = min(rounds * slots, len(splits))
    sizes = [len(range(first, len(splits), count)) for first in range(count)]
    # Out of step, one task's waits fall into the others' work.
    for slot in range(slots if count == rounds * slots else 0):
        moved = min(sizes[slot] * (slots - 1 - slot) // (slots + 1), most - sizes[slot - slots])
        sizes[slot] -= moved
        sizes[slot - slots] += moved
    return sizes


def deal(sizes: Sequence[int]) -> list[list[int]]:
    """Neighbours go to different tasks, since the rows that a job wants may lie close together."""
    hands: list[list[int]] = [[] for _ in sizes]
    turns = sorted((turn, hand) for hand, size in enumerate(sizes) for turn in range(size))
    for number, (_, hand) in enumerate(turns):
        hands[hand].append(number)
    return hands


def _cut(piece: Piece, target: int) -> Iterator[Piece]:
    count = max(1, round(piece.size / target))
    starts = [piece.start + piece.size * index // count for index in range(count)]
    for start, end in zip(starts, [*starts[1:], piece.end], strict=True):
        yield replace(piece, start=start, end=end)
