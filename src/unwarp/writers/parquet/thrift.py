"""Thrift's compact protocol, as far as a Parquet footer needs it.

A struct is a dict from field number to (type, value). Only footers that pyarrow has just
written are read, so input is trusted.
"""

from typing import Any

from unwarp.writers.varint import varint

TRUE, FALSE, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT = range(1, 13)

Fields = dict[int, tuple[int, Any]]


class Reader:
    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, 0

    def _byte(self) -> int:
        self._at += 1
        return self._data[self._at - 1]

    def _varint(self) -> int:
        value = shift = 0
        while (byte := self._byte()) > 0x7F:
            value, shift = value | (byte & 0x7F) << shift, shift + 7
        return value | byte << shift

    def _value(self, kind: int) -> Any:
        if I16 <= kind <= I64:
            zigzag = self._varint()
            return zigzag >> 1 ^ -(zigzag & 1)
        if kind == STRUCT:
            return self.struct()
        if kind in (LIST, SET):
            size, element = divmod(self._byte(), 16)
            count = self._varint() if size == 15 else size
            return element, [self._value(element) for _ in range(count)]
        if kind == MAP:
            raise ValueError("a Parquet footer holds no map")
        size = self._varint() if kind == BINARY else 8 if kind == DOUBLE else 1
        self._at += size
        return self._data[self._at - size : self._at]

    def struct(self) -> Fields:
        fields: Fields = {}
        number = 0
        while head := self._byte():
            step, kind = divmod(head, 16)
            number = number + step if step else self._value(I16)
            fields[number] = kind, b"" if kind <= FALSE else self._value(kind)
        return fields


def list_head(element: int, count: int) -> bytes:
    if count < 15:
        return bytes([count << 4 | element])
    return bytes([0xF0 | element]) + varint(count)


def _encode(kind: int, value: Any) -> bytes:
    if I16 <= kind <= I64:
        return varint(value << 1 ^ value >> 63)
    if kind == STRUCT:
        return encode_fields(value) + b"\0"
    if kind in (LIST, SET):
        element, items = value
        return list_head(element, len(items)) + b"".join([_encode(element, i) for i in items])
    return varint(len(value)) + bytes(value) if kind == BINARY else bytes(value)


def field_head(kind: int, number: int, previous: int) -> bytes:
    if 0 < number - previous < 16:
        return bytes([(number - previous) << 4 | kind])
    return bytes([kind]) + _encode(I16, number)


def encode_fields(fields: Fields, previous: int = 0) -> bytes:
    """Return the fields that follow field `previous` of a struct, without its closing zero."""
    out: list[bytes] = []
    for number, (kind, value) in fields.items():
        out += field_head(kind, number, previous), _encode(kind, value)
        previous = number
    return b"".join(out)
