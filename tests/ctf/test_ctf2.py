"""The CTF 2 parser, and the lowering of its types to TSDL."""

import json
import struct

import pytest

from support.babeltrace import babeltrace_text
from support.ctf2 import EVERYTHING, at, event_with, field, fixed, fragments, structure, variant
from support.tsdl import packetized
from unwarp.errors import UnwarpError
from unwarp.formats.ctf.metadata.encode import metadata_bytes
from unwarp.formats.ctf.metadata.load import parse_metadata
from unwarp.schema import Array, Blob, Clock, Integer, Location, Optional, Role, Scope, String

BYTE = fixed(alignment=8)


def array(location, element=BYTE):
    return field(
        "dynamic-length-array", length_field_location=location, element_field_class=element
    )


def payload(**members):
    return dict(parse_metadata(event_with(structure(**members))).event_classes[0].payload.members)


def printed_as_tsdl(data, stream, folder):
    (folder / "metadata").write_bytes(metadata_bytes(parse_metadata(data), 1))
    (folder / "stream").write_bytes(stream)
    return babeltrace_text(folder).splitlines()


@pytest.mark.parametrize("data", [EVERYTHING, packetized(EVERYTHING.decode(), ">", b"\2\0")])
def test_a_whole_trace_is_read(data):
    metadata = parse_metadata(data)

    scalars, compounds = (dict(each.payload.members) for each in metadata.event_classes)
    assert metadata.clocks == (Clock("c", 1000, 5, absolute=True),)
    header = dict(metadata.stream_classes[0].event_header.members)
    assert header["when"] == Integer(0, roles=(Role.TIMESTAMP,))
    assert scalars["bits"] == Integer(7, alignment=1, kind="bit-array", reversed_bits=True)
    assert scalars["level"] == Integer(16, True, 1, "big", labels=(("under", ((-9, -1),)),))
    assert scalars["maybe"] == Optional(Location(Scope.PAYLOAD, ("flag",)), None, Integer(8))
    assert compounds["wide"] == String(None, "utf-16le")
    assert compounds["raw"] == Blob(Location(Scope.EVENT_HEADER, ("size",)))
    choice = dict(compounds["items"].element.members)["value"]
    assert choice.selector == Location(Scope.PAYLOAD, ("items", "kind"))
    assert choice.options[1].type == String(Location(Scope.PAYLOAD, ("count",)))


def test_a_rewrite_keeps_every_field_class():
    original = parse_metadata(EVERYTHING)

    again = parse_metadata(metadata_bytes(original, 2))

    for before, after in zip(original.event_classes, again.event_classes, strict=True):
        assert list(map(after.scope, Scope)) == list(map(before.scope, Scope))
    assert (again.clocks, again.identity) == (original.clocks, original.identity)


def test_a_location_passes_through_whichever_option_was_selected():
    options = {"a": ([[0, 0]], structure(n=BYTE)), "b": ([[1, 1]], structure(x=BYTE, n=BYTE))}

    fields = payload(k=BYTE, v=variant(at("k"), **options), items=array(at("v", "n")))

    assert fields["items"] == Array(Integer(8), Location(Scope.PAYLOAD, ("v", "n")))


@pytest.mark.parametrize(
    ("member", "place", "cause"),
    [
        ("u9", "field-class", 'the alias "u9" is not declared'),
        (field("quaternion"), "field-class/type", "a field class of CTF 2"),
        (fixed(length="8"), "field-class/length", "a whole number"),
        (fixed(length=True), "field-class/length", "a whole number"),
        (fixed(byte_order="middle"), "field-class/byte-order", "one of little-endian"),
        (fixed(mappings={"x": [[2, 1]]}), "field-class/mappings/x[0]", "a range"),
        (fixed(extensions={"acme": {"zip": 1}}), "field-class/extensions", '"acme"'),
        (fixed("unsigned-enumeration"), "field-class", "pre-release"),
        (array(at("later")), "field-class/length-field-location", "decoded before"),
        (array(at(None, "n")), "field-class/length-field-location", "decoded before"),
        (array(["event-record-payload", "n"]), "field-class/length-field-location", "pre-release"),
        (
            field("optional", selector_field_location=at("n"), field_class=BYTE),
            "field-class/selector-field-location",
            "needs ranges",
        ),
    ],
)
def test_an_error_names_its_fragment_and_property(member, place, cause):
    with pytest.raises(UnwarpError) as error:
        payload(n=BYTE, wrong=member, later=BYTE)

    assert (
        error.value.place == f"metadata:3: fragment 3/payload-field-class/member-classes[1]/{place}"
    )
    assert cause in error.value.cause


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (
            fragments() + b'\x1e{\n"type": nonsense}\n\x1e{}',
            "metadata:3: fragment 2: this is not JSON",
        ),
        (json.dumps([{"type": "preamble"}]).encode(), "pre-release"),
        (fragments(field("trace-class", user_attributes={})), "pre-release"),
        (fragments().replace(b"2", b"3"), "expected version 2"),
        (fragments() * 2, "no other, is the preamble"),
        (fragments(field("trace-class", environment={"unwarp_format": 2})), "only version 1"),
        (fragments(field("data-stream-class", default_clock_class_id="c")), "no earlier clock"),
        (event_with(structure(id=fixed(roles=["data-stream-id"]))), "cannot be here"),
    ],
)
def test_fragments_that_are_refused(data, message):
    with pytest.raises(UnwarpError, match=message):
        parse_metadata(data)


def test_a_cut_anywhere_in_the_last_event_class_keeps_the_others():
    for end in range(EVERYTHING.rindex(b"\x1e") + 2, len(EVERYTHING) - 1):
        metadata = parse_metadata(EVERYTHING[:end])

        assert [each.name for each in metadata.event_classes] == ["scalars"]
        assert "cut short" in metadata.dialect[-1]


def test_babeltrace_reads_lowered_types(tmp_path):
    options = {"string": ([[0, 4]], field("null-terminated-string")), "a byte": ([[5, 9]], BYTE)}
    members = structure(
        on=fixed("boolean"),
        maybe=field("optional", selector_field_location=at("on"), field_class=BYTE),
        kind=BYTE,
        value=variant(at("kind"), **options),
        raw=field("static-length-blob", length=2),
        mode=fixed("bit-map", flags={"low": [[0, 3]]}),
    )

    lines = printed_as_tsdl(event_with(members), b"\2\7\3hi\0\xaa\xbb\x11\0\5\x09\1\2\3", tmp_path)

    assert lines == [
        'e: { on = ( "present" : container = 2 ), maybe = { 7 }, '
        'kind = ( "_string" : container = 3 ), '
        'value = { "hi" }, raw = [ [0] = 0xAA, [1] = 0xBB ], mode = 0x11 }',
        'e: { on = ( "absent" : container = 0 ), maybe = { { } }, '
        'kind = ( "_a_byte" : container = 5 ), '
        "value = { 9 }, raw = [ [0] = 0x1, [1] = 0x2 ], mode = 0x3 }",
    ]


def test_roles_get_their_tsdl_names_and_data_loses_them(tmp_path):
    header = structure(
        id=BYTE,
        kind=fixed(roles=["event-record-class-id"]),
        timestamp=BYTE,
        when=fixed(roles=["default-clock-timestamp"]),
    )
    context = structure(
        start=fixed(roles=["default-clock-timestamp"]),
        bits=fixed(roles=["packet-total-length", "packet-content-length"]),
        content_size=BYTE,
    )
    data = fragments(
        field("clock-class", id="the clock", frequency=1),
        field(
            "data-stream-class",
            default_clock_class_id="the clock",
            packet_context_field_class=context,
            event_record_header_field_class=header,
        ),
        field("event-record-class", name="seven", id=7),
    )

    lines = printed_as_tsdl(data, bytes([1, 56, 99, 99, 7, 99, 3]), tmp_path)

    assert lines == ["[3.000000000] seven: { content_size_ = 99 }"]


NAMES = ["struct", "Bool", "_Bool", "a b", "a_b", 'q"\\*/', "größe", "温度", "1st", "", "_", "x\ny"]


def test_any_name_comes_back_from_tsdl_and_stays_recognisable(tmp_path):
    trace = field("trace-class", environment=dict.fromkeys(NAMES, 'a "b"\n\\'))
    data = event_with(structure(**dict.fromkeys(NAMES, BYTE)), trace).replace(
        b'"e"', b'"\\"\\u00e9 e"'
    )

    (line,) = printed_as_tsdl(data, struct.pack("12B", *range(12)), tmp_path)

    again = parse_metadata((tmp_path / "metadata").read_bytes())
    assert list(dict(again.event_classes[0].payload.members)) == NAMES
    assert again.environment == trace["environment"]
    assert line == (
        '"é e: { struct = 0, Bool = 1, _Bool = 2, a_b_ = 3, a_b = 4, q____ = 5, grou00dfe = 6, '
        "u6e29u5ea6 = 7, 1st = 8, unnamed = 9, _ = 10, x_y = 11 }"
    )


@pytest.mark.parametrize(
    ("member", "cause"),
    [
        (field("variable-length-signed-integer"), "a variable-length integer"),
        (field("null-terminated-string", encoding="utf-32be"), "UTF-16 or UTF-32"),
        (fixed(bit_order="last-to-first"), "bit order"),
        (fixed("floating-point-number", 16), "16-bit floating-point"),
        (array(at("v")), "inside an earlier variant"),
        (variant(at("s", "k"), a=([[0, 0]], BYTE)), "the selector _s._k"),
    ],
)
def test_what_tsdl_cannot_express_is_refused_by_name(member, cause):
    choice = variant(at("k"), a=([[0, 0]], BYTE), b=([[1, 1]], fixed(length=16)))
    metadata = parse_metadata(
        event_with(structure(k=BYTE, v=choice, s=structure(k=BYTE), odd=member))
    )

    with pytest.raises(UnwarpError, match=f'event "e", field event.fields.odd: .*{cause}'):
        metadata_bytes(metadata, 1)
