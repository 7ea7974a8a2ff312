"""Which spans are the two sides of a call between machines.

A span begins after its parent, so that is certain. A server usually ends before its client, but not
after a timeout, nor if it replies first and tidies up afterwards. A span that says it is internal,
a client or a producer may have been given an earlier start, and so follows no other machine's.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from unwarp.decode.arrays import texts
from unwarp.formats.spans.scanning import Contents, SpanKind
from unwarp.model import Ints, Mask
from unwarp.rules.identity import hashed
from unwarp.rules.occurrences import Keys
from unwarp.rules.ties import Tie

_KEYS = (("trace_id",), ("span_id",))
CALL = Tie(("its caller's start", "a span's start"), _KEYS, "call", in_hex=True)
RETURN = Tie(("a server's end", "its client's end"), _KEYS, "return", in_hex=True, is_certain=False)

_DIGITS, _NOT_HEX = 16, 255
_VALUES = np.full(256, _NOT_HEX, np.uint8)
_VALUES[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]


class Calls(NamedTuple):
    """By span: its own key, its parent's, and on which side of each tie it stands."""

    own: Keys
    parents: Keys
    sides: dict[Tie, tuple[Mask, Mask]]


def _numbers(ids: pa.Array) -> Keys:
    """Return the low 64 bits of hexadecimal ids, however they are padded. Base64 gets a hash."""
    padded = pc.ascii_lpad(ids.fill_null(texts([""]).cast(ids.type)[0]), _DIGITS, "0")
    last = pc.binary_slice(padded.cast(pa.large_binary()), -_DIGITS, 2**31 - 1)
    letters = np.frombuffer(last.buffers()[2] or b"", np.uint8, _DIGITS * len(ids))
    digits = _VALUES[letters := letters.reshape(-1, _DIGITS)]
    numbers = (digits[:, ::2] << 4 | digits[:, 1::2]).view(">u8")[:, 0].astype(np.uint64)
    return np.where((digits == _NOT_HEX).any(axis=1), hashed(*letters.view(np.uint64).T), numbers)


def calls_in(contents: Contents, machines: Ints) -> Calls:
    spans, words = contents.spans, contents.words
    traces, ids, parents = (_numbers(words[f"{name}_id"]) for name in ("trace", "span", "parent"))

    def is_of(*kinds: SpanKind) -> Mask:
        return np.isin(spans["kind"], kinds)

    # In Zipkin a server may share its client's id, which then stands for the client.
    own = hashed(traces, ids)
    is_shared = is_of(SpanKind.SERVER) & np.isin(own, own[is_of(SpanKind.CLIENT)])
    is_shared |= spans["is_shared"] & is_of(SpanKind.SERVER, SpanKind.SPAN)
    parents, homes = np.where(is_shared, ids, parents), hashed(own, machines)
    wanted = hashed(hashed(traces, parents), machines)
    is_timed = spans["begin"]["size"] > 0
    is_local = np.isin(wanted, homes[is_timed & ~is_shared])
    is_local |= np.isin(wanted, homes[is_timed]) & ~is_shared
    # A span that was exported twice counts once. One that Jaeger moved shows no clock.
    is_usable = np.zeros(len(spans), bool)
    is_usable[np.unique(hashed(homes, spans["begin"]["ns"], is_shared), return_index=True)[1]] = (
        True
    )
    is_usable &= ~spans["is_adjusted"]
    is_caller, is_callee = is_usable & ~is_shared & (ids > 0), is_usable & ~is_local & (parents > 0)
    sides = {
        CALL: (is_caller, is_callee & is_of(SpanKind.SERVER, SpanKind.CONSUMER, SpanKind.SPAN)),
        RETURN: (
            is_callee & is_of(SpanKind.SERVER, SpanKind.SPAN),
            is_caller & is_of(SpanKind.CLIENT, SpanKind.SPAN),
        ),
    }
    return Calls(np.column_stack([traces, ids]), np.column_stack([traces, parents]), sides)
