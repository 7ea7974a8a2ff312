"""CTF 2 metadata for the tests and the fuzzer."""

import json


def fragments(*objects):
    """Return metadata that has a preamble and then these fragments."""
    objects = ({"type": "preamble", "version": 2}, *objects)
    return "".join(f"\x1e{json.dumps(each)}\n" for each in objects).encode()


def field(kind, **properties):
    """Return a field class or a fragment. Underscores in property names stand for hyphens."""
    return {"type": kind} | {name.replace("_", "-"): value for name, value in properties.items()}


def fixed(kind="unsigned-integer", length=8, byte_order="little-endian", **properties):
    return field(f"fixed-length-{kind}", length=length, byte_order=byte_order, **properties)


def structure(**members):
    classes = [{"name": name, "field-class": member} for name, member in members.items()]
    return field("structure", member_classes=classes)


def at(*path, origin=None):
    return {"path": list(path)} | ({"origin": origin} if origin else {})


def variant(selector, **options):
    """Each option is its ranges and its field class."""
    listed = [
        {"name": name, "selector-field-ranges": ranges, "field-class": member}
        for name, (ranges, member) in options.items()
    ]
    return field("variant", selector_field_location=selector, options=listed)


def event_with(payload, *before):
    """Return a trace of one event class that has this payload."""
    event = field("event-record-class", name="e", payload_field_class=payload)
    return fragments(*before, field("data-stream-class"), event)


#: Every field class, on a clock.
EVERYTHING = fragments(
    field("field-class-alias", name="u8", field_class=fixed(alignment=8)),
    field("trace-class", environment={"host": "h", "cpus": 2}, uid="trace"),
    field(
        "clock-class",
        id="c",
        frequency=1000,
        origin="unix-epoch",
        offset_from_origin={"seconds": 5},
    ),
    field(
        "data-stream-class",
        default_clock_class_id="c",
        event_record_header_field_class=structure(
            kind=fixed(roles=["event-record-class-id"]),
            when=field("variable-length-unsigned-integer", roles=["default-clock-timestamp"]),
            size="u8",
        ),
    ),
    field(
        "event-record-class",
        name="scalars",
        payload_field_class=structure(
            flag=fixed("boolean", 1),
            bits=fixed("bit-array", 7, bit_order="last-to-first"),
            mode=fixed("bit-map", flags={"low": [[0, 3]]}),
            level=fixed("signed-integer", 16, "big-endian", mappings={"under": [[-9, -1]]}),
            half=fixed("floating-point-number", 16, alignment=16),
            step=field("variable-length-signed-integer", preferred_display_base=16),
            maybe=field("optional", selector_field_location=at("flag"), field_class="u8"),
        ),
    ),
    field(
        "event-record-class",
        name="compounds",
        id=1,
        payload_field_class=structure(
            count="u8",
            wide=field("null-terminated-string", encoding="utf-16le"),
            tag=field("static-length-string", length=3),
            raw=field(
                "dynamic-length-blob",
                length_field_location=at("size", origin="event-record-header"),
            ),
            items=field(
                "dynamic-length-array",
                length_field_location=at("count"),
                element_field_class=structure(
                    kind="u8",
                    value=variant(
                        at("kind"),
                        pair=(
                            [[0, 9]],
                            field("static-length-array", length=2, element_field_class="u8"),
                        ),
                        text=(
                            [[10, 255]],
                            field("dynamic-length-string", length_field_location=at(None, "count")),
                        ),
                    ),
                ),
            ),
        ),
    ),
)
#: One event of each class.
EVERYTHING_STREAM = (
    b"\0\x81\1\2" b"\1\3\xff\xfe\0\x3c\x7f\x09"
    b"\1\x90\1\2" b"\2h\0i\0\0\0ok\0\xaa\xbb\0\1\2\x0ano"
)  # fmt: skip
