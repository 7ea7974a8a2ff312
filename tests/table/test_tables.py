import csv
import gzip
import json
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.needs import FPGA_JOB
from unwarp import UnwarpError, sync
from unwarp.tables import open_table

CLEAN = "ticks,event,id\n1000,start,1\n18446744073709551615,done,2\n"
FORMS = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "aligned": CLEAN.replace(",", "    ").replace("\n", " \n  "),
    "spaces": CLEAN.replace(",", " ,\u00a0"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "title": "Capture of 3 May, bench 2\nRate,125000000\nRun,7,\n\n" + CLEAN,
    "excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "comments": "# " + CLEAN.replace("1\n", "1\n# paused\n"),
    "fenced": f"```csv\n{CLEAN}```\n",
    "json with comments": '// run 3\n{"ticks": 1000, "event": "start", "id": 1}\n# paused\n'
    '{"ticks": 18446744073709551615, "event": "done", "id": 2}\n',
    "upper case": CLEAN.replace("ticks,event", "TICKS,Event"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "quoted": '"ticks", "event","id"\n"1000","start" ,1\n"18446744073709551615",done,2\n',
    "hex": "ticks,event,id\n0x3E8,start,1\n0xffff_ffff_ffff_ffff,done,2\n",
    "grouped": "ticks;event;id\n1 000;start;1\n18.446.744.073.709.551.615;done;2\n",
    "json": '{"ticks":1000,"event":"start","id":1}\n\n'
    '{"id": 2, "event": "d\\u006fne", "ticks": 18446744073709551615}',
}


@pytest.fixture
def table_of(tmp_path):
    def make(content, **options):
        path = tmp_path / "t.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return open_table(path, **options)

    return make


def texts(table, column):
    return [str(cell) for block in table.blocks() for cell in block.columns[column].to_pylist()]


def counters(table, column=0):
    return [value for block in table.blocks() for value in block.counters(column).tolist()]


@pytest.mark.parametrize("expected", [(), ["ticks"]])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"]
)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_files_rows(table_of, form, encoding, expected):
    table = table_of(FORMS[form].encode(encoding), expected=expected)

    assert counters(table, table.column("ticks")) == [1000, 2**64 - 1]
    assert texts(table, table.column("event")) == ["start", "done"]
    assert counters(table, table.column("id")) == [1, 2]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1.7E+15,a,1", 'column "ticks" must hold whole numbers.*"1.7E.15"\n.*spreadsheet'),
        ("1700000000000000000.0,a,1", "spreadsheet"),
        ("1.234,a,1", "decimal mark"),
        ("18446744073709551616,a,1", "64 bits"),
        ("-5,a,1", "unsigned"),
        ("3fa0,a,1", "0x"),
        (",a,1", "has nothing"),
        ("5,a", 'column "id" is missing'),
        ("5,a,1,9", "column 4 has no name"),
        ('5,"a,1', "never closed"),
        ('5,"a"b,1', "follows a closing quote"),
    ],
)
def test_a_bad_row_is_named_by_its_line(table_of, row, message):
    table = table_of(f'Title\nticks,event,id\n\n1,"two\nlines",1\n{row}\n', expected=["ticks"])

    with pytest.raises(UnwarpError, match=f"t.csv:6: (?s:.*){message}"):
        counters(table)


@pytest.mark.parametrize("garbage", [b"\xff" * 12, bytes(12), b"\x91\x02q\xe3\x15z"])
def test_garbage_that_joins_two_rows_is_reported(table_of, garbage):
    rows = [b"%d,note\n" % n for n in range(1000, 1900)]
    rows[700:703] = [b"1700,no" + garbage + b"te\n"]
    table = table_of(b"ticks,text\n" + b"".join(rows))

    assert len(counters(table)) == 898
    assert [(f.code, f.count, f.places[0].offset) for f in table.findings] == [("corrupt", 1, 7011)]


def test_counters_that_a_spreadsheet_cut_to_15_digits_are_refused(table_of):
    cut = "".join(f"{1798185051759670000 + 130000 * row}\n" for row in range(9))
    microseconds = "".join(f"{1798185051759670000 + 13000 * row}\n" for row in range(9))

    with pytest.raises(UnwarpError, match="spreadsheet"):
        counters(table_of("ticks\n" + cut))
    assert len(counters(table_of("ticks\n" + microseconds))) == 9


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("1,a\n2,b\n", "no row that names"),
        (b"\1\0\0\0\0\0\0\0", "--layout"),
        ('{"ticks": 1}\n{"ticks": 2\n{"ticks": 3}\n', "t.csv:2: .*not a whole JSON"),
        ('{"ticks": 1}\n{"ticks": 1.7e15}\n', "t.csv:2: .*whole numbers"),
        ('{"ticks": 1, "ticks": 2}\n', "twice"),
    ],
)
def test_a_file_that_is_no_table_is_refused(table_of, content, message):
    with pytest.raises(UnwarpError, match=message):
        counters(table_of(content))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_lines_and_offsets_hold_across_chunks(table_of, encoding):
    rows = "".join(f'{row},"é\r\n{row}"\r\n' for row in range(90_000))
    content = f"ticks,note\r\n{rows}".encode(encoding)
    table = table_of(content)

    assert counters(table) == list(range(90_000))
    assert list(table.blocks())[-1].numbers[-1] == 180_000
    assert list(table.blocks())[-1].offsets[-1] == content.index("89999,".encode(encoding))


NOTES = st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0")), min_size=1)


@given(NOTES, st.sampled_from(",;\t|"))
def test_text_survives_as_the_csv_module_writes_it(tmp_path_factory, notes, separator):
    rows = [[str(number), note] for number, note in enumerate(notes)]
    path = tmp_path_factory.mktemp("csv") / "t.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=separator, quoting=csv.QUOTE_ALL)
        writer.writerows([["ticks", "note"], *rows])

    assert texts(open_table(path, expected=["ticks"]), 1) == notes


@given(NOTES, st.booleans())
def test_text_survives_as_the_json_module_writes_it(tmp_path_factory, notes, escaped):
    path = tmp_path_factory.mktemp("json") / "t.jsonl"
    rows = [{"note": note, "more": [note, {"a": 1}]} for note in notes]
    path.write_text("\n".join(json.dumps(row, ensure_ascii=escaped) for row in rows), "utf-8")

    table = open_table(path)

    assert texts(table, 0) == notes
    assert [json.loads(text) for text in texts(table, 1)] == [row["more"] for row in rows]


def test_binary_records_hold_what_the_csv_does():
    text = open_table(FPGA_JOB / "fpga.csv")
    binary = open_table(FPGA_JOB / "fpga.bin", "<ticks:u64,id:u32,_:u16,bytes:u16")

    for name in ("ticks", "id", "bytes"):
        assert counters(binary, binary.column(name)) == counters(text, text.column(name))


@pytest.mark.parametrize(("mark", "order"), [("<", "little"), (">", "big")])
def test_bit_fields_follow_the_byte_order(table_of, mark, order):
    kind, ticks, level = 5, 2**63 + 12345, -3 % 2**12
    bits = kind | ticks << 4 | level << 68 if mark == "<" else kind << 76 | ticks << 12 | level
    record = bits.to_bytes(10, order) + struct.pack(f"{mark}f4s", 1.5, b"ab\0x")

    table = table_of(record + b"cut", layout=f"{mark}kind:u4,ticks:u64,level:i12,v:f32,s:char[4]")

    assert [texts(table, at) for at in range(5)] == [["5"], [str(ticks)], ["-3"], ["1.5"], ["ab"]]
    assert [(f.code, f.places[0].offset) for f in table.findings] == [("truncated", 18)]


@pytest.mark.parametrize("layout", ["ticks:u64", "<ticks", "<a:u65", "<a:u4", "<a:f16", "<"])
def test_a_bad_layout_is_explained(table_of, layout):
    with pytest.raises(UnwarpError, match="Write it like"):
        table_of(b"", layout=layout)


def found(table):
    return [(f.code, f.verdict, [place.detail for place in f.places]) for f in table.findings]


def test_a_late_byte_of_windows_1252_is_read_as_that(table_of):
    table = table_of(("ticks,note\n" + "1,plain\n" * 40_000 + "2,20 °C\n").encode("cp1252"))

    assert texts(table, 1)[-1] == "20 °C"


LOG = [
    (912_345_752_390 + 1000 * row, f"dma_{('start', 'done')[row % 2]}", 4096) for row in range(40)
]
LINES = {
    "counter last": ("event,bytes,ticks\n", "{1},{2},{0}\n"),
    "number last": ("ticks,event,bytes\n", "{0},{1},{2}\n"),
    "name last": ("ticks;bytes;event\r\n", "{0};{2};{1}\r\n"),
    "quoted": ("bytes,event,ticks\n", '"{2}","{1}","{0}"\n'),
    "aligned": ("event  ticks\n", "{1}  {0:#x}\n"),
    "json": ("", '{{"event": "{1}", "ticks": {0}}}\n'),
    "nested json": ("", '{{"ticks": {0}, "more": {{"bytes": [{2}]}}, "event": "{1}"}}\n'),
}


@pytest.mark.parametrize("form", LINES)
def test_a_last_row_is_left_out_wherever_it_is_cut_and_kept_if_whole(table_of, form):
    header, line = LINES[form]
    rows = [line.format(*row) for row in LOG]
    before, last = header + "".join(rows[:-1]), rows[-1].rstrip()

    for size in range(1, len(last) + 1):
        table = table_of(before + last[:size], expected=["ticks"])
        ticks = counters(table, table.column("ticks"))

        is_cut = size < len(last)
        assert ticks == [row[0] for row in LOG[: 40 - is_cut]], last[:size]
        places = [(f.code, f.count, f.places[0].offset) for f in table.findings]
        assert places == [("truncated", 1, len(before))] * is_cut


@pytest.mark.parametrize(
    ("content", "is_cut"),
    [
        ("event,ticks\na,912345752390\nb,9123457", True),
        ("ticks\n4200000000\n50000\n300000000\n4100000000\n4101000000\n410200000", True),
        ("ticks\n4200000000\n50000\n300000000\n4100000000\n4201000000\n7000000", False),
        ("ticks,event,bytes\n100,start,4096\n200,done,8", False),
        ("ticks,event,note\n100,start,first\n200,done,", False),
        ("ticks,id\n" + "".join(f"{row},{row}\n" for row in range(120)) + "120,12", True),
        ("ticks,id\n" + "".join(f"{row},{row % 16}\n" for row in range(80)) + "80,0", False),
    ],
)
def test_a_short_last_cell_is_a_stump_only_if_its_column_says_so(table_of, content, is_cut):
    table = table_of(content, expected=["ticks"])

    assert len(texts(table, 0)) == content.count("\n") - is_cut
    assert [f.code for f in table.findings] == ["truncated"] * is_cut


@pytest.mark.parametrize(
    "content", ['ticks,note\n1,"open\n2,b\n3,c', '[{"ticks": 1}, {"ticks" 2}, {"ticks": 3}]']
)
def test_damage_before_the_last_row_is_not_taken_for_a_cut(table_of, content):
    with pytest.raises(UnwarpError, match=r"never closed|not a whole JSON"):
        counters(table_of(content))


@pytest.mark.parametrize("layout", [None, "<ticks:u64"])
def test_a_gzipped_table_is_read_as_far_as_it_goes(table_of, layout):
    ticks = list(range(10**6, 10**6 + 500))
    text = "".join(f"{each}\n" for each in ["ticks", *ticks]).encode()
    packed = gzip.compress(struct.pack("<500Q", *ticks) if layout else text, 0)

    whole = table_of(packed, layout=layout)
    assert (counters(whole), found(whole)) == (ticks, [])
    cut = table_of(packed[:-11], layout=layout)
    assert counters(cut) == ticks[:-1]
    assert {f.code for f in cut.findings} == {"truncated"}


def test_every_skipped_line_is_counted_and_placed(table_of):
    table = table_of(
        "Rate,125\nb,912345750000\n\nevent,ticks\na,912345752390\n# paused\nb,912345752547\n",
        expected=["ticks"],
    )

    assert counters(table, 1) == [912345752390, 912345752547]
    assert found(table) == [
        ("skipped-lines", "unexplained", ["Line 2: b,912345750000"]),
        ("skipped-lines", "benign", ["Line 1: Rate,125", "Line 6: # paused"]),
    ]


def test_a_row_of_radixes_gives_each_column_its_base(table_of):
    table = table_of("n,ts\nRadix - UNSIGNED,HEX\n10,0010\n11,001f\n", expected=["ts"])

    assert (counters(table, 0), counters(table, 1), found(table)) == ([10, 11], [16, 31], [])


@pytest.mark.parametrize("form", ["lines", "list", "indented"])
def test_json_objects_are_read_across_chunks(table_of, form):
    rows = [{"ticks": 2**63 + row, "note": "é}" * 400} for row in range(1200)]
    rows[-1]["late"] = 1
    text = "\n".join(map(json.dumps, rows))
    table = table_of(
        text if form == "lines" else json.dumps(rows, indent=2 * (form != "list") or None)
    )

    assert counters(table) == [row["ticks"] for row in rows]
    assert (table.names, found(table)) == (["ticks", "note", "late"], [])


def test_a_cut_row_of_evidence_is_reported_with_the_map(tmp_path):
    rows = "".join(
        f"{n * 10**9},{10**12 + n * 10**9},{10**12 + n * 10**9 + 800}\n" for n in range(5)
    )
    (path := tmp_path / "samples.csv").write_text(f"ticks,before_ns,after_ns\n{rows}"[:-2])

    clock_map = sync(path, hz=1e9)

    assert ([f.code for f in clock_map.findings], sum(clock_map.rows.values())) == (
        ["truncated"],
        4,
    )
