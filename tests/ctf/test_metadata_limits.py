"""Metadata past a limit is refused, under a cap on memory and on processor time."""

import sys

import pytest

from support import ctf2
from support.capped import run_capped
from support.tsdl import PRELUDE, event_with
from unwarp import limits
from unwarp.formats.ctf.metadata.encode import metadata_bytes
from unwarp.formats.ctf.metadata.load import parse_metadata

LOAD = """
import sys, pathlib
from unwarp.formats.ctf.metadata.load import load_metadata
from unwarp.errors import UnwarpError
try:
    load_metadata(pathlib.Path(sys.argv[1]))
except UnwarpError as error:
    print(error)
"""


def doubling(levels, leaf="u8 n; u8 a[n];"):
    """Return aliases t0, t1... each twice the size of the one before."""
    steps = (f"typedef struct {{ t{i} a, b; }} t{i + 1};" for i in range(levels))
    return f"{PRELUDE}typedef struct {{ {leaf} }} t0;{''.join(steps)}"


def many_events(text, count, fields):
    stream = "stream { event.header := struct { u32 id; }; };"
    return (
        text
        + stream
        + "".join(f"event {{ name = e; id = {i}; fields := {fields}; }};" for i in range(count))
    )


def json_doubling():
    aliases = [ctf2.field("field-class-alias", name="0", field_class=ctf2.fixed())]
    for i in range(60):
        doubled = ctf2.structure(a=str(i), b=str(i))
        aliases.append(ctf2.field("field-class-alias", name=str(i + 1), field_class=doubled))
    return ctf2.fragments(*aliases)


def json_nested(depth):
    member = ctf2.fixed()
    for _ in range(depth):
        member = ctf2.structure(a=member)
    return ctf2.event_with(member)


def nested(depth):
    return event_with("struct {" * depth + "u8 n; u8 a[n];" + "} a;" * depth)


LABELS = "typedef enum : u32 {" + ",".join(f"a{i}" for i in range(30_000)) + "} big;"
BOMBS = {
    "large": (lambda: PRELUDE + " " * limits.METADATA_BYTES, "larger than 32 MiB"),
    "tokens": (lambda: PRELUDE + "ab " * 10**7, "tokens"),
    "tokens in a type": (lambda: event_with("integer {" + "ab " * 10**7 + "} a;"), "tokens"),
    "doubling aliases": (lambda: doubling(60), "65,536 fields"),
    "a large type in many events": (
        lambda: many_events(doubling(13, "u8 a;"), 1000, "t13"),
        "1,048,576 fields",
    ),
    "many labels in many events": (
        lambda: many_events(PRELUDE + LABELS, 1000, "struct { big a; }"),
        "characters",
    ),
    "long names in many events": (
        lambda: many_events(doubling(10, f"u8 {'n' * 10**6};"), 100, "t10"),
        "characters",
    ),
    "nested structures": (lambda: nested(10_000), "nest more than 64"),
    "nested enumerations": (lambda: event_with("enum : " * 10_000), "nest more than 64"),
    "dimensions": (lambda: event_with("u8 a" + "[1]" * 10_000 + ";"), "nest more than 64"),
    "parentheses": (lambda: PRELUDE + "env { a = " + "(" * 10_000, "expected"),
    "open comments": (lambda: PRELUDE + "/* " * 10**6, "never ends"),
    "escapes": (lambda: PRELUDE + 'env { a = "' + "\\a" * 10**7, "tokens"),
    "digits": (lambda: PRELUDE + "env { a = " + "9" * 10**6 + "; };", "number"),
    "length": (lambda: event_with("u8 a[0xffffffffff];"), "the length"),
    "alignment": (lambda: event_with("struct { } align(0x100000000) a;"), "alignment"),
    "json doubling": (json_doubling, "65,536 fields"),
    "json nested": (lambda: json_nested(65), "nest more than 64"),
    "json brackets": (lambda: b"\x1e" + b"[" * 10**6, "nests more than"),
    "json values": (lambda: b"\x1e[" + b"[]," * 10**7, "values"),
    "json digits": (lambda: b'\x1e{"version": ' + b"9" * 10**6 + b"}", "digits"),
}


@pytest.mark.parametrize("name", BOMBS)
def test_a_bomb_is_refused_with_its_limit(name, tmp_path):
    build, message = BOMBS[name]
    path, data = tmp_path / "metadata", build()
    path.write_bytes(data.encode() if isinstance(data, str) else data)

    done = run_capped([sys.executable, "-c", LOAD, path])

    path.unlink()
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith(str(path))
    assert message in done.stdout


@pytest.mark.parametrize(
    "data",
    [nested(limits.NESTING_DEPTH - 3).encode(), json_nested(limits.NESTING_DEPTH - 1)],
    ids=["tsdl", "ctf2"],
)
@pytest.mark.parametrize("version", [1, 2])
def test_the_deepest_nesting_allowed_is_read_and_written(data, version):
    metadata = parse_metadata(data)

    again = parse_metadata(metadata_bytes(metadata, version))

    assert again.event_classes[0].payload == metadata.event_classes[0].payload
