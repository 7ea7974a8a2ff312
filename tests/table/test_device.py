import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unwarp import UnwarpError
from unwarp.decode.columns import by_class, columns
from unwarp.decode.program import payload_fields
from unwarp.model import Request
from unwarp.tables import open_table
from unwarp.tables.device import DeviceStream, parse_names


@pytest.fixture
def events_of(tmp_path):
    def read(content, layout=None, **options):
        path = tmp_path / "t.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        stream = DeviceStream(open_table(path, layout, ["ticks"]), "board", **options)
        (batch,), events = stream.batches(Request()), {}
        for class_id, rows in by_class(batch):
            kind = batch.catalog[class_id]
            found = columns(batch, class_id, rows, payload_fields(kind))
            for at, row in enumerate(rows):
                fields = {name: column.to_list()[at] for name, column in found.items()}
                events[row] = int(batch.events["ticks"][row]), kind.name, fields
        return [events[row] for row in sorted(events)]

    return read


def test_each_column_gets_the_type_that_loses_nothing(events_of):
    events = events_of(
        "ticks,event,count,level,volts,address,note,long\n"
        '1,a,18446744073709551615,-2,1.5,0xff,"x, ""y""",9007199254740993\n'
        "2,a,0,3,-2,16,7,0.5\n"
    )

    assert [list(fields.values()) for _, _, fields in events] == [
        [2**64 - 1, -2, 1.5, 255, 'x, "y"', "9007199254740993"],
        [0, 3, -2.0, 16, "7", "0.5"],
    ]


def test_an_empty_cell_is_an_absent_number_or_empty_text(events_of):
    assert events_of("ticks,event,id,note\n1,a,5,hi\n2,a,,\n3,b,6,\n") == [
        (1, "a", {"id": 5, "note": "hi"}),
        (2, "a", {"note": ""}),
        (3, "b", {"id": 6}),
    ]


@pytest.mark.parametrize(
    "content",
    [
        "TICKS,EVENT,BYTES\n1234567,a,8192\n",
        'ticks,event,bytes\n"1,234,567",a,"8,192"\n',
        "ticks;event;bytes\n1.234.567;a;8.192\n",
        "ticks;event;bytes\n1\u00a0234\u00a0567;a;8\u00a0192\n",
    ],
)
def test_fields_follow_the_way_that_the_counter_is_written(events_of, content):
    assert events_of(content) == [(1234567, "a", {"bytes": 8192})]


def test_binary_records_are_named_by_number(events_of):
    records = struct.pack(">QHhQHh", 10, 1, -5, 20, 2, 6)
    options = {"layout": ">ticks:u64,kind:u16,level:i16", "name_column": "kind"}

    assert events_of(records, **options, names=parse_names("1=start, 0x2=done")) == [
        (10, "start", {"level": -5}),
        (20, "done", {"level": 6}),
    ]
    assert [name for _, name, _ in events_of(records, **options)] == ["kind_1", "kind_2"]
    with pytest.raises(UnwarpError, match=r"record 2, at byte 12: .*\n.*Add 2=NAME"):
        events_of(records, **options, names={1: "start"})


def test_without_a_name_column_events_are_named_after_the_device(events_of):
    assert events_of("ticks\n5\n") == [(5, "board", {})]


PIECES = [*',;\t "\r\n#{}[]:\\-.e0', "\r\n", "12", "0x1f", "é", "\u00a0", "\\ud83d", "null", "\0"]
STARTS = ["ticks,event,v\n1,a,", "ticks v\n1 ", '{"ticks": 1, "v": ', '{"ticks": 1, "v": "']


@settings(max_examples=300)
@given(st.sampled_from(STARTS), st.lists(st.sampled_from(PIECES), max_size=12))
def test_mangled_text_gives_events_or_a_message(tmp_path_factory, start, pieces):
    path = tmp_path_factory.getbasetemp() / "mangled.csv"
    path.write_bytes((start + "".join(pieces)).encode())

    try:
        stream = DeviceStream(open_table(path, expected=["ticks"]), "board")
    except UnwarpError as error:
        place = error.place
    else:
        place = str(path)
        assert sum(map(len, stream.batches(Request()))) == stream.rows

    assert place.startswith(str(path))


@pytest.mark.parametrize(
    ("separator", "cells", "values"),
    [
        (";", ["1,5", "-0,250", "3", "1,234"], [1.5, -0.25, 3.0, 1.234]),
        (";", ["1,234", "5"], ["1,234", "5"]),
        (";", ["1,5", "2.5"], ["1,5", "2.5"]),
        (",", ['"1,5"'], ["1,5"]),
        (",", ["1e10", "0.5"], [1e10, 0.5]),
        (",", ["1e10", "1009"], ["1e10", "1009"]),
        (",", ["0009", "000a", "0010"], ["0009", "000a", "0010"]),
    ],
)
def test_a_column_is_numbers_only_if_it_leaves_one_reading(events_of, separator, cells, values):
    rows = "".join(f"1{separator}{cell}\n" for cell in cells)

    assert [each["v"] for *_, each in events_of(f"ticks{separator}v\n{rows}")] == values


@pytest.mark.parametrize(
    ("cells", "is_open"),
    [
        ("0008 0010", True),
        ("0x1f 16", True),
        ("0009 0010", False),
        ("0x1f 0", False),
        ("8 10", False),
    ],
)
def test_a_base_that_is_open_is_reported(tmp_path, cells, is_open):
    (path := tmp_path / "t.csv").write_text(
        "ticks,id\n" + "".join(f"1,{c}\n" for c in cells.split())
    )

    assert [f.code for f in DeviceStream(open_table(path), "b").findings] == [
        "number-base"
    ] * is_open


def test_numbered_names_must_share_a_base(events_of):
    with pytest.raises(UnwarpError, match=r"t\.csv:3: .*\n.*0x"):
        events_of("ticks,event\n1,10\n2,0a\n", names={10: "start", 16: "done"})


def test_text_in_binary_records_may_be_any_bytes(events_of):
    record = struct.pack("<Q3s3s", 7, b"a\xff", b"\xfe")

    assert events_of(record, "<ticks:u64,event:char[3],s:char[3]") == [
        (7, "a\ufffd", {"s": "\\xfe"})
    ]
    with pytest.raises(UnwarpError, match="must hold whole numbers"):
        events_of(record, "<_:u64,ticks:char[6]")
