import csv
import io
import json
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.needs import FPGA_JOB
from unwarp import UnwarpError
from unwarp.tables import csv_rows, open_table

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
    return [block.cells(column)[row] for block in table.blocks() for row in range(len(block))]


@pytest.mark.parametrize("expected", [(), ["ticks"]])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_files_rows(table_of, form, encoding, expected):
    table = table_of(FORMS[form].encode(encoding), expected=expected)

    assert table.counters(table.column("ticks")).tolist() == [1000, 2**64 - 1]
    assert texts(table, table.column("event")) == ["start", "done"]
    assert table.integers(table.column("id")).tolist() == [1, 2]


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
        table.counters(0)


def test_counters_that_a_spreadsheet_cut_to_15_digits_are_refused(table_of):
    cut = "".join(f"{1798185051759670000 + 130000 * row}\n" for row in range(9))
    microseconds = "".join(f"{1798185051759670000 + 13000 * row}\n" for row in range(9))

    with pytest.raises(UnwarpError, match="spreadsheet"):
        table_of("ticks\n" + cut).counters(0)
    assert len(table_of("ticks\n" + microseconds).counters(0)) == 9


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
        table_of(content).counters(0)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_lines_and_offsets_hold_across_chunks(table_of, encoding):
    rows = "".join(f'{row},"é\r\n{row}"\r\n' for row in range(90_000))
    content = f"ticks,note\r\n{rows}".encode(encoding)
    table = table_of(content)

    assert table.counters(0).tolist() == list(range(90_000))
    assert table.place(89_999).endswith(":180000")
    assert list(table.blocks())[-1].offsets[-1] == content.index("89999,".encode(encoding))


NOTES = st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0")), min_size=1)


@given(NOTES, st.sampled_from(",;\t|"))
def test_text_survives_as_the_csv_module_writes_and_reads_it(tmp_path_factory, notes, separator):
    rows = [[str(number), note] for number, note in enumerate(notes)]
    path = tmp_path_factory.mktemp("csv") / "t.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=separator, quoting=csv.QUOTE_ALL)
        writer.writerows([["ticks", "note"], *rows])

    (block,) = open_table(path, expected=["ticks"]).blocks()

    written = csv_rows([block.cells(0), block.cells(1)]).decode()
    assert list(csv.reader(io.StringIO(written, newline=""))) == rows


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
        assert (binary.counters(binary.column(name)) == text.counters(text.column(name))).all()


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
