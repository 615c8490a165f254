"""Parquet files of one schema joined into one, without decoding a page.

Row groups are copied as they are, and the offsets in the footer are moved. Footers are in
Thrift's compact protocol, for which Arrow offers no editor. Only our own files come here.
"""

from collections.abc import Callable
from typing import Any

from hubspark.formats.parquet.thrift import read_varint

MAGIC = b"PAR1"

# Types of the compact protocol.
_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _STRUCT = *range(1, 10), 12
# Field numbers in parquet.thrift.
_SCHEMA, _ROWS, _ROW_GROUPS = 2, 3, 4
_COLUMNS, _GROUP_OFFSET, _ORDINAL = 1, 5, 7
_CHUNK_OFFSET, _CHUNK_METADATA = 2, 3
_PAGE_OFFSETS = (9, 10, 11)

Struct = dict[int, list[Any]]  # field number: type and value. Integers stay in zigzag form.


class Splice:
    def __init__(self, write: Callable[[bytes], object]) -> None:
        self._write = write
        self._footer: Struct | None = None
        self.size = len(MAGIC)
        write(MAGIC)

    def add(self, file: bytes | memoryview) -> None:
        end = len(file) - 8 - int.from_bytes(file[-8:-4], "little")
        if bytes(file[:4]) != MAGIC or bytes(file[-4:]) != MAGIC or end < len(MAGIC):
            raise ValueError("not a Parquet file")
        footer = _Reader(bytes(file[end:-8])).struct()
        shift = self.size - len(MAGIC)
        groups = footer[_ROW_GROUPS][1][1]
        for group in groups:
            group.pop(_ORDINAL, None)
            _move(group, _GROUP_OFFSET, shift)
            for chunk in group[_COLUMNS][1][1]:
                _move(chunk, _CHUNK_OFFSET, shift)
                for number in _PAGE_OFFSETS:
                    _move(chunk[_CHUNK_METADATA][1], number, shift)
        if self._footer is None:
            self._footer = footer
        elif footer[_SCHEMA] != self._footer[_SCHEMA]:
            raise ValueError("the schemas differ")
        else:
            self._footer[_ROWS][1] += footer[_ROWS][1]
            self._footer[_ROW_GROUPS][1][1].extend(groups)
        self._write(bytes(file[len(MAGIC) : end]))
        self.size += end - len(MAGIC)

    def close(self) -> None:
        footer = bytearray()
        _put(footer, _STRUCT, self._footer)
        self._write(bytes(footer) + len(footer).to_bytes(4, "little") + MAGIC)


def _move(struct: Struct, number: int, shift: int) -> None:
    if number in struct and struct[number][1]:  # 0 stands for none
        struct[number][1] += shift * 2


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, 0

    def struct(self) -> Struct:
        fields, number = {}, 0
        while head := self._byte():
            number = number + (head >> 4) if head >> 4 else self._varint() // 2
            kind = head & 15
            fields[number] = [kind, None if kind in (_TRUE, _FALSE) else self._value(kind)]
        return fields

    def _value(self, kind: int) -> Any:
        if kind in (_I16, _I32, _I64):
            return self._varint()
        if kind == _STRUCT:
            return self.struct()
        if kind == _LIST:
            head = self._byte()
            count = self._varint() if head >> 4 == 15 else head >> 4
            return head & 15, [self._value(head & 15) for _ in range(count)]
        if kind not in (_TRUE, _FALSE, _BYTE, _DOUBLE, _BINARY):
            raise ValueError(f"Thrift type {kind}")
        size = self._varint() if kind == _BINARY else 8 if kind == _DOUBLE else 1
        self._at += size
        return self._data[self._at - size : self._at]

    def _byte(self) -> int:
        self._at += 1
        return self._data[self._at - 1]

    def _varint(self) -> int:
        value, self._at = read_varint(self._data, self._at)
        return value


def _put(out: bytearray, kind: int, value: Any) -> None:
    if kind in (_I16, _I32, _I64):
        while value > 127:
            out.append(value & 127 | 128)
            value >>= 7
        out.append(value)
    elif kind == _STRUCT:
        last = 0
        for number, (field_kind, field) in value.items():
            if 0 < number - last <= 15:
                out.append((number - last) << 4 | field_kind)
            else:
                out.append(field_kind)
                _put(out, _I16, number * 2)
            if field is not None:
                _put(out, field_kind, field)
            last = number
        out.append(0)
    elif kind == _LIST:
        item_kind, items = value
        out.append(min(len(items), 15) << 4 | item_kind)
        if len(items) >= 15:
            _put(out, _I32, len(items))
        for item in items:
            _put(out, item_kind, item)
    else:
        if kind == _BINARY:
            _put(out, _I32, len(value))
        out += value
