"""Thrift's compact protocol, for the parts of Parquet's metadata that pyarrow does not show."""

from typing import Any

MALFORMED = (LookupError, TypeError, ArithmeticError, RecursionError)  # what bad bytes raise
_TRUE, _FALSE, _BYTE, _DOUBLE, _BINARY, _LIST, _STRUCT = 1, 2, 3, 7, 8, 9, 12
_INTEGERS = (4, 5, 6)


def read_struct(data: memoryview, at: int = 0) -> tuple[dict[int, Any], int]:
    """Its integers, flags, lists and structs by field id, and where it ends."""
    fields: dict[int, Any] = {}
    field = 0
    while head := data[at]:
        step, kind = head >> 4, head & 15
        field, at = (field + step, at + 1) if step else _value(data, at + 1, _INTEGERS[0])
        if kind in (_TRUE, _FALSE):
            fields[field] = kind == _TRUE
        else:
            fields[field], at = _value(data, at, kind)
    return fields, at + 1


def _value(data: memoryview, at: int, kind: int) -> tuple[Any, int]:
    if kind in _INTEGERS:
        number, at = read_varint(data, at)
        return (number >> 1) ^ -(number & 1), at
    if kind == _STRUCT:
        return read_struct(data, at)
    if kind == _BINARY:
        length, at = read_varint(data, at)
        return None, at + length
    if kind == _LIST:
        head, items = data[at], []
        count, at = read_varint(data, at + 1) if head >> 4 == 15 else (head >> 4, at + 1)
        for _ in range(min(count, len(data))):
            item, at = _value(data, at, head & 15)
            items.append(item)
        return items, at
    return None, at + {_TRUE: 1, _FALSE: 1, _BYTE: 1, _DOUBLE: 8}[kind]


def read_varint(data: bytes | memoryview, at: int) -> tuple[int, int]:
    number = shift = 0
    while (byte := data[at]) & 128 and shift < 63:
        number, shift, at = number | (byte & 127) << shift, shift + 7, at + 1
    return number | byte << shift, at + 1
