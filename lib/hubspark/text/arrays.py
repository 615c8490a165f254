"""What the kernels share: text as numpy arrays, and arithmetic on runs and groups."""

import sys
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


class CharacterTable:
    """A number for each character, worked out when the character is first met."""

    _UNKNOWN = np.iinfo(np.uint32).max

    def __init__(self, number: Callable[[str], int]) -> None:
        self._number = number
        self._table = np.full(sys.maxunicode + 1, self._UNKNOWN, np.uint32)

    def __getitem__(self, codes: np.ndarray) -> np.ndarray:
        numbers = self._table.take(codes)
        if numbers.max(initial=0) < self._UNKNOWN:
            return numbers
        for code in np.flatnonzero(np.bincount(codes[numbers == self._UNKNOWN])):
            self._table[code] = self._number(chr(code))
        return self._table.take(codes)


def numpy_of(array: pa.Array) -> np.ndarray:
    return array.to_numpy(zero_copy_only=False)


def valid_utf8(strings: pa.Array) -> pa.Array:
    """Spark and Parquet let a string hold any bytes."""
    try:
        strings.validate(full=True)
    except pa.ArrowInvalid:
        raw = strings.cast(pa.large_binary()).to_pylist()
        return pa.array([each and each.decode(errors="replace") for each in raw], strings.type)
    return strings


def lengths(strings: pa.Array) -> np.ndarray:
    """In characters."""
    return numpy_of(pc.utf8_length(strings))


def matches(strings: pa.Array, pattern: str) -> np.ndarray:
    return numpy_of(pc.match_substring_regex(strings, pattern))


def offsets_of(counts: np.ndarray) -> np.ndarray:
    """Where each of some adjacent runs starts, and where the last one ends."""
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def owners(offsets: np.ndarray) -> np.ndarray:
    """For each item, the number of its run."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def sums(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The total of each run."""
    return np.diff(offsets_of(values)[offsets])


def run_starts(values: np.ndarray) -> np.ndarray:
    """True where a value differs from the one before it."""
    starts = np.ones(len(values), bool)
    starts[1:] = values[1:] != values[:-1]
    return starts


def sort_into_groups(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A stable order for keys that are not negative, and where in it each new key starts."""
    bits = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + bits > 63:
        order = np.argsort(keys, kind="stable")
        return order, run_starts(keys[order])
    # Sorting numbers is several times faster than sorting their indices.
    packed = (keys << bits) | np.arange(len(keys))
    packed.sort()
    return packed & ((1 << bits) - 1), run_starts(packed >> bits)


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.maximum(whole, 1)


def bytes_of(strings: pa.Array) -> pa.Buffer:
    """The bytes of all the strings, end to end."""
    if not len(strings):
        return pa.py_buffer(b"")
    strings = strings.cast(pa.large_binary())
    _, offsets, data = strings.buffers()
    ends = np.frombuffer(offsets, np.int64)
    return data[ends[strings.offset] : ends[strings.offset + len(strings)]]


def strings_between(cuts: np.ndarray, utf8: pa.Buffer) -> pa.Array:
    return pa.Array.from_buffers(pa.large_string(), len(cuts) - 1, [None, pa.py_buffer(cuts), utf8])


def code_points(utf8: pa.Buffer) -> np.ndarray:
    return np.frombuffer(str(utf8, "utf-8").encode("utf-32-le"), np.uint32)


def slices(texts: pa.Array, size: int) -> Iterator[pa.Array]:
    """Consecutive slices of at most `size` bytes, or of one longer text."""
    # A text costs a kernel some memory even when it is empty.
    ends = offsets_of(numpy_of(pc.binary_length(texts)) + 64)
    start = 0
    while start < len(texts):
        stop = max(start + 1, int(np.searchsorted(ends, ends[start] + size, "right")) - 1)
        yield texts[start:stop]
        start = stop
