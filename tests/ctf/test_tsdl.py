"""The TSDL parser, on texts whose meaning the specification fixes."""

import subprocess

import pytest

from support.needs import program
from support.tsdl import EVERYTHING, PRELUDE, event_with, packetized
from unwarp.errors import UnwarpError
from unwarp.formats.ctf.metadata.encode import metadata_bytes
from unwarp.formats.ctf.metadata.load import parse_metadata
from unwarp.schema import Array, Blob, Clock, Float, Integer, Location, Role, Scope, String, Struct

U8, U32 = Integer(8), Integer(32)
SIGNED = "integer { size = 32; signed = true; }"
ONE_EVENT = "event { name = e; fields := struct { u8 x; }; };"


def parsed(text):
    return parse_metadata(text if isinstance(text, bytes) else text.encode())


def payload(fields, before=""):
    return dict(parsed(event_with(fields, before)).event_classes[0].payload.members)


def in_payload(*path):
    return Location(Scope.PAYLOAD, path)


def with_stream(declarations, before=""):
    return f"{PRELUDE}{before}stream {{ {declarations} }};{ONE_EVENT}"


def with_packet_header(fields):
    return PRELUDE.replace("le;", f"le; packet.header := struct {{ {fields} }};")


def roles(struct):
    return {name: getattr(member, "roles", ()) for name, member in struct.members}


def test_a_whole_trace_is_read():
    metadata = parsed(EVERYTHING)

    calls, values = metadata.event_classes
    assert (metadata.dialect, metadata.warnings) == ((), ())
    assert metadata.uuid == bytes(range(16))
    assert metadata.clocks == (Clock("monotonic", 10**6, 10, 16, absolute=True),)
    assert (metadata.environment["note"], metadata.environment["low"]) == ('a "b"\tAA', -3)
    assert calls.payload.members == (
        ("stack", Array(Integer(32, base=16), Location(Scope.COMMON_CONTEXT, ("depth",)))),
        ("tag", String(4)),
    )
    cells, *_, name, ratio = dict(values.payload.members).values()
    assert (cells.length, cells.element.length) == (Location(Scope.EVENT_CONTEXT, ("rows",)), 2)
    choice = dict(cells.element.element.members)["value"]
    assert choice.selector == in_payload("cells", "kind")
    assert [(option.name, option.ranges) for option in choice.options] == [
        ("none", ((0, 0),)),
        ("number", ((1, 3), (9, 9))),
        ("text", ((4, 4),)),
    ]
    assert (name, ratio) == (String(in_payload("length")), Float(32, byte_order="big"))


@pytest.mark.parametrize(
    ("declaration", "expected"),
    [
        ("integer { size = 5; } a;", Integer(5, alignment=1)),
        ("integer { size = 0x10; align = 020; signed = TRUE; } a;", Integer(16, True, 16)),
        (
            "integer { size = 8UL; /* } */ byte_order = network; base = b; } a;",
            Integer(8, False, 8, "big", 2),
        ),
        ("integer { size = 8; encoding = ASCII; } a[2][3];", Array(String(3), 2)),
        (
            "integer { size = 8; align = 1; encoding = UTF8; } a[2];",
            Array(Integer(8, alignment=1), 2),
        ),
        ("typedef u8 row[3]; row a[2];", Array(Array(U8, 3), 2)),
        ("typealias u32 := unsigned long long; unsigned long long a;", U32),
        ("typealias u32 := const char *; const char *a;", U32),
        ("typealias u32 := u8; u8 a;", U32),
        ("struct named { u8 x; }; struct named a;", Struct((("x", U8),))),
        ("struct { } align(64) a;", Struct((), 64)),
        ("string { encoding = UTF8; } a;", String()),
        ("u32 a : 3;", Integer(3, alignment=1)),
        ("u8 a[env.cpus];", Array(U8, 4)),
        ("floating_point { exp_dig = 15; mant_dig = 113; } a;", Blob(16)),
        (
            "enum : u8 { x = 'a', y } a;",
            Integer(8, labels=(("x", ((97, 97),)), ("y", ((98, 98),)))),
        ),
    ],
)
def test_declarations(declaration, expected):
    assert payload(declaration, "env { cpus = 4; };")["a"] == expected


def test_native_is_the_traces_byte_order_even_before_it_is_declared():
    text = event_with("u32 a;").replace("byte_order = le", "byte_order = be")

    assert parsed(text).event_classes[0].payload.members[0][1].byte_order == "big"


def test_one_underscore_is_stripped_unless_names_would_collide():
    assert list(payload("u8 _a, __b, _c, c, _;")) == ["a", "_b", "_c", "c", "_"]


@pytest.mark.parametrize(
    ("fields", "path"),
    [
        ("u8 n; struct { u8 n; u8 a[n]; } s;", ("s", "n")),
        ("u8 n; struct { u8 a[n]; u8 n; } s;", ("n",)),
        ("u8 n; struct { u8 n; u8 a[event.fields.n]; } s;", ("n",)),
        ("struct { u8 _n; } h; struct { u8 a[h._n]; } s;", ("h", "n")),
    ],
)
def test_a_length_is_the_nearest_field_already_decoded(fields, path):
    assert dict(payload(fields)["s"].members)["a"].length == in_payload(*path)


def test_an_alias_finds_its_length_where_it_is_used():
    fields = payload("struct { u8 n; list a; } x; u8 n; list b;", "typedef u8 list[n];")

    assert dict(fields["x"].members)["a"].length == in_payload("x", "n")
    assert fields["b"].length == in_payload("n")


def test_names_give_roles_only_in_their_own_scopes():
    scopes = "packet.context := struct { u64 timestamp_begin, id; };"
    scopes += "event.header := struct { u8 id; u8 magic; }; event.context := struct { u8 id; };"

    (stream,) = parsed(with_stream(scopes)).stream_classes

    assert roles(stream.packet_context) == {"timestamp_begin": (Role.TIMESTAMP,), "id": ()}
    assert roles(stream.event_header) == {"id": (Role.EVENT_CLASS_ID,), "magic": ()}
    assert roles(stream.common_context) == {"id": ()}
    assert payload("u64 timestamp;") == {"timestamp": Integer(64)}


@pytest.mark.parametrize(
    ("clocks", "header", "frequency"),
    [
        ("", "u64 timestamp;", 10**9),
        ("clock { name = a; freq = 5; };", "struct { u64 timestamp; } s;", 5),
        ("clock { name = a; freq = 5; };", "u8 id;", None),
        (
            'clock { name = a; freq = 5; }; clock { name = "b"; freq = 7; };',
            "integer { size = 8; map = clock.b.value; } when;",
            7,
        ),
    ],
)
def test_the_clock_of_a_stream(clocks, header, frequency):
    (stream,) = parsed(
        with_stream(f"event.header := struct {{ {header} }};", clocks)
    ).stream_classes

    assert (stream.clock and stream.clock.frequency) == frequency


@pytest.mark.parametrize(("tracer", "absolute"), [("lttng-modules", True), ("perf", False)])
def test_only_lttngs_monotonic_clock_is_absolute_by_itself(tracer, absolute):
    text = f'{PRELUDE}clock {{ name = monotonic; freq = 1; }}; env {{ tracer_name = "{tracer}"; }};'

    assert parsed(text).clocks[0].absolute is absolute


@pytest.mark.parametrize(
    ("environment", "expected"), [("", ()), ("env { unwarp_format = 1; };", (Role.LATEST_NS,))]
)
def test_bounds_have_roles_only_in_our_own_traces(environment, expected):
    text = with_stream("event.context := struct { u64 _latest_ns; };", environment)

    assert roles(parsed(text).stream_classes[0].common_context) == {"latest_ns": expected}


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("version", [b"\1\x08", b""])
def test_packets_are_joined_before_they_are_parsed(order, version):
    metadata = parsed(packetized(EVERYTHING, order, version, piece_bytes=7))

    assert metadata_bytes(metadata, 1) == metadata_bytes(parsed(EVERYTHING), 1)
    assert ("35-byte" in str(metadata.malformed)) == (not version)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode() + bytes(100),
    ],
)
def test_text_is_read_as_editors_save_it(saved):
    assert metadata_bytes(parsed(saved(EVERYTHING)), 1) == metadata_bytes(parsed(EVERYTHING), 1)


def test_a_cut_anywhere_in_the_last_event_class_keeps_the_others():
    last = EVERYTHING.rindex("event {")

    for end in range(last + 1, len(EVERYTHING) - 1):
        metadata = parsed(EVERYTHING[:end])

        assert [each.name for each in metadata.event_classes] == ["calls"]
        assert "cut short" in metadata.dialect[-1]


def test_a_uuid_field_without_a_trace_uuid_can_be_written_as_ctf_2():
    again = parsed(metadata_bytes(parsed(with_packet_header("u8 uuid[16];")), 2))

    assert again.packet_header.members == (("uuid", Blob(16)),)


def test_an_unknown_attribute_is_a_located_warning():
    (warning,) = parsed(PRELUDE + "clock { name = a; freq = 1;\n colour = red; };").warnings

    assert warning == 'metadata:7: the unknown clock attribute "colour" is ignored'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (event_with("u8 a"), "expected"),
        (event_with("u16 a;"), 'the type "u16" is not declared'),
        (event_with("struct { typedef u8 t; } s; t a;"), 'the type "t" is not declared'),
        (event_with("u8 a[n]; u8 n;"), "decoded before this one"),
        (event_with("struct { u8 n; } s[2]; u8 a[s.n];"), "decoded before this one"),
        (event_with("string n; u8 a[n];"), "is not an integer"),
        (event_with("u8 k; variant <k> { u8 a; } v;"), "is not an enumeration"),
        (event_with("variant { u8 a; } v;"), "has no tag"),
        (event_with("u8 a[-1];"), "cannot be negative"),
        (event_with("integer { size = 0; } a;"), '"size" of this integer must be'),
        (event_with("integer { size = 8; align = 3; } a;"), "power of two"),
        (event_with("integer { size = 65; } a;"), "neither a supported number nor whole bytes"),
        (event_with("enum : u8 { x = 2 ... 1 } a;"), "runs backwards"),
        (event_with("u8 a; /* u8 b;"), "a comment that never ends"),
        (PRELUDE + "\nclock { name = a; freq = 0; };", '"freq" of this clock must be'),
        (PRELUDE + "\nclock { name = a; offset = 18446744073709551616; };", "64 bits"),
        (PRELUDE + "\nenv { unwarp_format = 2; };", "reads only version 1"),
        (PRELUDE + "\nstream { }; stream { id = 1; };", "no stream class id"),
        (PRELUDE + "\nevent { name = a; }; event { name = b; };", "both have id 0"),
        (PRELUDE + "\nevent { name = a; }; event { name = b; id = 1; };", "header has no id"),
        (
            with_stream(
                "event.header := struct { u8 timestamp; };",
                "clock { name = a; }; clock { name = b; };\n",
            ),
            'could be on clock "a" or "b"',
        ),
    ],
)
def test_an_error_names_its_line_and_cause(text, cause):
    with pytest.raises(UnwarpError) as error:
        parsed(text)

    assert error.value.place == "metadata:7"
    assert cause in error.value.cause


@pytest.mark.parametrize(
    ("offset", "cause"),
    [(0, "magic"), (4, "UUID of another"), (24, "cannot have"), (32, "compressed")],
)
def test_a_damaged_packet_is_refused_with_its_offset(offset, cause):
    data = bytearray(packetized(EVERYTHING))
    data[140 + offset] ^= 1

    with pytest.raises(UnwarpError, match=f"metadata, byte 140: .*{cause}"):
        parsed(bytes(data))


#: babeltrace2 2.0 refuses each of these, or crashes.
DIALECTS = [
    PRELUDE.replace("major = 1; minor = 8", "major = 0; minor = 1"),
    PRELUDE.removeprefix("/* CTF 1.8 */"),
    PRELUDE + ";",
    PRELUDE + "clock { name = a; };",
    PRELUDE + "clock { name = a; freq = 10; offset = -3; };",
    PRELUDE + "event { name = a; loglevel = high; };",
    PRELUDE + "event { name = a; stream_id = 3; };",
    PRELUDE + "stream { event.context := struct { u8 n; u8 a[n]; }; };",
    with_packet_header("u8 x; u32 magic;"),
    with_packet_header("u8 uuid[4];"),
    with_packet_header(f"{SIGNED} stream_id;"),
    with_stream(f"packet.context := struct {{ {SIGNED} packet_size; }};"),
    event_with(f"{SIGNED} n; u8 a[n];"),
    event_with("u8 _n; u8 a[n];"),
    event_with("u8 a[x];", "stream { event.context := struct { u8 x; }; };"),
    event_with("u8 event;"),
    event_with("u8 u32;"),
    event_with("u8 a, _a;"),
    event_with("u8 a, a;"),
    event_with("const u8 a;"),
    event_with("enum : u8 { } a;"),
    event_with("integer { size = 128; } a;"),
    event_with("enum : u8 { a, b } k; variant <k> { u8 a; u8 c; } v;"),
    event_with("enum : u8 { a = 0 ... 3, b = 2 } k; variant <k> { u8 a; u8 b; } v;"),
]


@pytest.mark.parametrize("text", DIALECTS, ids=range(len(DIALECTS)))
def test_a_loose_dialect_is_noted_and_written_again_so_that_babeltrace_reads_it(text, tmp_path):
    metadata = parsed(text)

    (tmp_path / "metadata").write_bytes(metadata_bytes(metadata, 1))

    assert metadata.dialect
    subprocess.run([program("babeltrace2"), tmp_path], check=True, timeout=60)
