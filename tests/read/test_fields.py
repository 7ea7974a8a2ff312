"""Random field types, encoded here bit by bit as the CTF specification says, and decoded by C."""

import json
import struct
from dataclasses import dataclass

from hypothesis import given, settings
from hypothesis import strategies as st

from unwarp.api.dump import dump_pages
from unwarp.decode.columns import by_class, columns
from unwarp.decode.program import payload_fields
from unwarp.formats.find import open_traces
from unwarp.model import Request
from unwarp.timeline.selection import Selection


class Bits:
    def __init__(self):
        self.data, self.position = bytearray(), 0

    def align(self, alignment):
        self.position += -self.position % alignment

    def put(self, value, size, big):
        for bit in range(size):
            byte, place = divmod(self.position + bit, 8)
            self.data += bytes(max(0, byte + 1 - len(self.data)))
            is_set = value >> (size - 1 - bit if big else bit) & 1
            self.data[byte] |= is_set << (7 - place if big else place)
        self.position += size


@dataclass
class Kind:
    """A field type: its TSDL with `@` for its name, and how to draw and write a value."""

    tsdl: str
    alignment: int
    write: object  # (draw, bits, the trace is big-endian) -> the value that a reader must show


def integer(size, signed, alignment, swapped):
    swapped &= size % 8 == 0 and alignment >= 8  # two byte orders cannot share a byte

    def write(draw, bits, big):
        value = draw(st.integers(0, 2**size - 1)) - signed * 2 ** (size - 1)
        bits.put(value, size, big != swapped)
        return value

    order = "byte_order = OTHER;" * swapped
    return Kind(
        f"integer {{ size = {size}; signed = {int(signed)}; align = {alignment}; {order} }} @;",
        alignment,
        write,
    )


def real(size, alignment):
    def write(draw, bits, big):
        value = draw(st.floats(width=size, allow_nan=False, allow_infinity=False))
        bits.put(int.from_bytes(struct.pack(">f" if size == 32 else ">d", value)), size, big)
        return value

    digits = "exp_dig = 8; mant_dig = 24;" if size == 32 else "exp_dig = 11; mant_dig = 53;"
    return Kind(f"floating_point {{ {digits} align = {alignment}; }} @;", alignment, write)


def write_string(draw, bits, big):
    text = draw(st.text(st.characters(min_codepoint=1, codec="utf-8"), max_size=6))
    for byte in text.encode() + b"\0":
        bits.put(byte, 8, big)
    return text


def write_aligned(kind, draw, bits, big):
    bits.align(kind.alignment)
    return kind.write(draw, bits, big)


def structure(members, alignment=1):
    def write(*state):
        return {f"m{i}": write_aligned(member, *state) for i, member in enumerate(members)}

    body = " ".join(member.tsdl.replace("@", f"m{i}") for i, member in enumerate(members))
    widest = max([alignment, *(member.alignment for member in members)])
    return Kind(f"struct {{ {body} }} align({alignment}) @;", widest, write)


def array(element, length):
    def write(*state):
        return [write_aligned(element, *state) for _ in range(length)]

    return Kind(element.tsdl.replace("@", f"@[{length}]"), element.alignment, write)


def sequence(element):
    def write(draw, bits, big):
        length = draw(st.integers(0, 3))
        bits.put(length, 3, big)
        return {"n": length, "items": write_aligned(array(element, length), draw, bits, big)}

    items = element.tsdl.replace("@", "items[n]")
    return Kind(f"struct {{ integer {{ size = 3; }} n; {items} }} @;", element.alignment, write)


def variant(first, second):
    def write(draw, bits, big):
        tag = draw(st.integers(-2, 1))
        bits.put(tag, 2, big)
        name, kind = ("low", first) if tag < 0 else ("high", second)
        return {"tag": tag, "v": {name: write_aligned(kind, draw, bits, big)}}

    tag = "enum : integer { size = 2; signed = 1; } { low = -2 ... -1, high = 0 ... 1 } tag;"
    options = f"{first.tsdl.replace('@', 'low')} {second.tsdl.replace('@', 'high')}"
    return Kind(f"struct {{ {tag} variant <tag> {{ {options} }} v; }} @;", 1, write)


ALIGNMENTS = st.sampled_from([1, 1, 2, 8, 8, 16, 32, 64])
SIZES = st.integers(1, 64) | st.sampled_from([8, 16, 32, 64])
LEAVES = (
    st.builds(integer, SIZES, st.booleans(), ALIGNMENTS, st.booleans())
    | st.builds(real, st.sampled_from([32, 64]), ALIGNMENTS)
    | st.just(Kind("string @;", 8, write_string))
)
KINDS = st.recursive(
    LEAVES,
    lambda inner: (
        st.builds(structure, st.lists(inner, max_size=3), ALIGNMENTS)
        | st.builds(array, inner, st.integers(0, 3))
        | st.builds(sequence, inner)
        | st.builds(variant, inner, inner)
    ),
    max_leaves=6,
)


@settings(max_examples=200)
@given(st.lists(KINDS, min_size=1, max_size=4), st.booleans(), st.data())
def test_every_field_type_reads_back_as_written(tmp_path_factory, members, big, data):
    folder, payload, bits = tmp_path_factory.mktemp("fields"), structure(members), Bits()
    bits.put(0, 32, big)
    written = []
    for _ in range(3):
        bits.put(0, 1, big)
        written.append(write_aligned(payload, data.draw, bits, big))
    size = -(-bits.position // 8)
    stream = bits.position.to_bytes(4, "big" if big else "little") + bits.data[4:]
    (folder / "stream").write_bytes(stream.ljust(size, b"\0"))
    own, other = ("be", "le") if big else ("le", "be")
    (folder / "metadata").write_text(
        f"/* CTF 1.8 */ trace {{ major = 1; minor = 8; byte_order = {own}; }};"
        "stream { packet.context := struct { integer { size = 32; } content_size; };"
        "    event.header := struct { integer { size = 1; } id; }; };"
        f"event {{ name = e; fields := {payload.tsdl.replace('@', '').replace('OTHER', other)} }};"
    )
    traces, warnings = open_traces([folder]), []

    text = b"".join(
        map(bytes, dump_pages(traces, Selection(), "jsonl", "absolute", warnings.append))
    )
    (batch,) = traces[0].streams[0].batches(Request())
    ((class_id, rows),) = by_class(batch)
    fields = payload_fields(batch.catalog[class_id])

    assert warnings == []
    assert [json.loads(line)["fields"] for line in text.split(b"\n")[:-1]] == written
    for name, location in fields.items():
        (column,) = columns(batch, class_id, rows, {name: location}).values()
        assert column.to_list() == [event[name] for event in written]
