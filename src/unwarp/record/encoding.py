"""Turn Python values into the messages that `binding/messages.c` emits.

The quick path is one `struct.pack`, which refuses what does not fit. Only then are the values
looked at one by one, to say which is wrong and why.
"""

import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from numbers import Real
from operator import index
from typing import Any

import numpy as np

from unwarp.errors import UnwarpError

NUMBERS = {
    "u8": "B",
    "u16": "H",
    "u32": "I",
    "u64": "Q",
    "i8": "b",
    "i16": "h",
    "i32": "i",
    "i64": "q",
    "f32": "f",
    "f64": "d",
}
_TYPES = (*NUMBERS, "string", "bytes")
_ALIASES: dict[object, str] = {int: "i64", float: "f64", str: "string", bytes: "bytes"}
_ALIASES["str"] = "string"
_ROUTE = struct.Struct("=QQII")  # the event, the device, whether it is timed, the payload's size
_TIME = struct.Struct("=Q")
_ROWS_AT_ONCE = 65_536

#: What packing raises for a value that does not fit.
MISFITS = (struct.error, TypeError, ValueError, OverflowError, KeyError)


def checked_types(event: str, fields: Mapping[str, object]) -> dict[str, str]:
    """Return each field's type under its C name."""
    types = {}
    for name, given in fields.items():
        kind = _ALIASES.get(given, given) if isinstance(given, str | type) else None
        if not (name.isascii() and name.isidentifier()):
            raise UnwarpError(event, f'the field name "{name}" is not a C identifier')
        if not isinstance(kind, str) or kind not in _TYPES:
            advice = f"The types are {', '.join(_TYPES)}."
            raise UnwarpError(event, f'field "{name}" has the unknown type {given!r}', advice)
        types[name] = kind
    return types


def _range_of(kind: str) -> tuple[int, int]:
    bits = int(kind[1:])
    return (0, 2**bits - 1) if kind[0] == "u" else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def _wanted(kind: str) -> str:
    if kind in ("string", "bytes"):
        return "text without NUL" if kind == "string" else "bytes"
    if kind[0] == "f":
        return f"a number that fits {kind}"
    return "a whole number from {} to {}".format(*_range_of(kind))


def _pack_string(value: str) -> bytes:
    data = str.encode(value, errors="surrogateescape")
    if b"\0" in data:
        raise ValueError
    return data + b"\0"


def _pack_bytes(value: bytes) -> bytes:
    data = memoryview(value).tobytes()
    return struct.pack("=I", len(data)) + data


def _packer(kind: str) -> Callable[[Any], bytes]:
    if kind in NUMBERS:
        return struct.Struct(f"={NUMBERS[kind]}").pack
    return _pack_string if kind == "string" else _pack_bytes


class Encoder:
    """Encodes one event on one route. `pack(time, *values)` raises one of `MISFITS`."""

    def __init__(
        self,
        name: str,
        types: Mapping[str, str],
        route: tuple[int, int, bool],
        max_payload_bytes: int,
        last_time: int,
    ) -> None:
        self._name, self._types, self._route = name, types, route
        self._max_payload_bytes, self._last_time = max_payload_bytes, last_time
        self._packers = [_packer(kind) for kind in types.values()]
        self._is_fixed = all(kind in NUMBERS for kind in types.values())
        self.pack: Callable[..., bytes] = self._pack_each
        if self._is_fixed:
            codes = "".join(NUMBERS[kind] for kind in types.values())
            self._prefix = _ROUTE.pack(*route, struct.calcsize(f"={codes}"))
            self.pack = partial(struct.Struct(f"={_ROUTE.size}sQ{codes}").pack, self._prefix)

    def _pack_each(self, time: int, *values: Any) -> bytes:
        payload = b"".join([pack(v) for pack, v in zip(self._packers, values, strict=True)])
        return _ROUTE.pack(*self._route, len(payload)) + _TIME.pack(time) + payload

    def messages(self, time: Any, fields: Mapping[str, Any]) -> Iterator[Any]:
        """Yield buffers of messages for arrays or single values, once all have been checked."""
        self._check_names(fields)
        columns = {name: fields[name] for name in self._types}
        is_array = {name: _is_array(columns[name], kind) for name, kind in self._types.items()}
        lengths = {name: len(columns[name]) for name in columns if is_array[name]}
        if _is_array(time, "u64"):
            lengths = {"the time": len(time)} | lengths
        if len(set(lengths.values())) > 1:
            sizes = ", ".join(f"{name} has {length}" for name, length in lengths.items())
            raise UnwarpError(self._name, f"the arrays must be equally long, but {sizes}")
        if not lengths:
            yield self._checked_row(time, list(columns.values()), "")
            return
        count = max(lengths.values())
        if self._is_fixed and (arrays := self._as_arrays(time, columns, count)):
            yield from self._tables(arrays, count)
            return
        rows = zip(
            time if "the time" in lengths else [time] * count,
            *(columns[name] if is_array[name] else [columns[name]] * count for name in columns),
            strict=True,
        )
        yield b"".join(
            self._checked_row(stamp, values, f" at index {number}")
            for number, (stamp, *values) in enumerate(rows)
        )

    def _check_names(self, fields: Mapping[str, Any]) -> None:
        known = f"Its fields are {', '.join(self._types)}." if self._types else "It has no fields."
        for name in fields.keys() - self._types.keys():
            raise UnwarpError(self._name, f'has no field "{name}"', known)
        for name in self._types:
            if name not in fields:
                raise UnwarpError(self._name, f'needs a value for "{name}"', known)

    def _checked_row(self, time: Any, values: Sequence[Any], where: str) -> bytes:
        if not (hasattr(time, "__index__") and 0 <= index(time) <= self._last_time):
            raise UnwarpError(
                self._name,
                f"the time{where} must be a whole number from 0 to {self._last_time}, not {time!r}",
                "Give a device's ticks, or nanoseconds of the reference clock: time.monotonic_ns() "
                "by default.",
            )
        for (name, kind), pack, value in zip(
            self._types.items(), self._packers, values, strict=True
        ):
            try:
                pack(value)
            except MISFITS:
                cause = f'field "{name}"{where} must be {_wanted(kind)}, not {value!r:.80}'
                raise UnwarpError(self._name, cause) from None
        message = self.pack(time, *values)
        if (size := len(message) - _ROUTE.size - _TIME.size) > self._max_payload_bytes:
            raise UnwarpError(
                self._name,
                f"the fields{where} take {size:,} bytes, but only {self._max_payload_bytes:,} fit",
                "Open the recorder with a larger subbuffer_bytes.",
            )
        return message

    def _as_arrays(self, time: Any, columns: Mapping[str, Any], count: int) -> list[Any] | None:
        """Return NumPy columns if they plainly fit. Anything doubtful is left to the slow path."""
        arrays: list[Any] = []
        for values, kind in [
            (time, "u64"),
            *zip(columns.values(), self._types.values(), strict=True),
        ]:
            try:
                array = np.asarray(values)
            except ValueError:
                return None
            if (
                not count
                or array.ndim > 1
                or array.dtype.kind not in "biu" + "f" * (kind[0] == "f")
            ):
                return None
            if kind[0] == "f":
                fits = not (np.isfinite(array) & (abs(array) > np.finfo(NUMBERS[kind]).max)).any()
            else:
                low, high = _range_of(kind) if arrays else (0, self._last_time)
                fits = low <= int(array.min()) and int(array.max()) <= high
            if not fits:
                return None
            arrays.append(np.broadcast_to(array, count))
        return arrays

    def _tables(self, arrays: Sequence[Any], count: int) -> Iterator[Any]:
        codes = ["Q", *(NUMBERS[kind] for kind in self._types.values())]
        layout = np.dtype([("", f"V{_ROUTE.size}"), *(("", code) for code in codes)])
        for start in range(0, count, _ROWS_AT_ONCE):
            table = np.empty(min(_ROWS_AT_ONCE, count - start), layout)
            table["f0"] = np.void(self._prefix)
            for number, array in enumerate(arrays, 1):
                table[f"f{number}"] = array[start : start + len(table)]
            yield table.view(np.uint8)


def _is_array(value: Any, kind: str) -> bool:
    if isinstance(value, str | bytes | bytearray | memoryview | Real | Mapping):
        return False
    if kind == "bytes" and getattr(value, "dtype", None) == "uint8" and value.ndim == 1:
        return False
    return hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0
