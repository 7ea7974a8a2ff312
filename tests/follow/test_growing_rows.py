"""A device's rows, however they are spelled, cut, damaged or rotated on their way."""

import json
import os
import random
import struct

import pytest

import unwarp
from support.growing import HZ, SAMPLES, Bench, append
from unwarp import Device, UnwarpError

NAMES = ("start", "done", "né")


@pytest.fixture
def bench(tmp_path):
    bench = Bench(tmp_path)
    bench.write(bench.next(2, requests=0, samples=20)[0])
    bench.log.write_bytes(b"")
    bench.first = int(bench.ticks(500_100_000_000))
    return bench


@pytest.fixture
def start(bench, following):
    return lambda path=bench.log, **more: following(
        bench.trace, devices=[Device(path, **{"hz": HZ, "samples": SAMPLES, **more})]
    )


def rows_in(lines):
    own = (line for line in lines if line["trace"] == "fpga")
    return [(line["context"]["raw_ticks"], line["name"], line["fields"]) for line in own]


def csv_rows(bench, ids):
    return "".join(f"{bench.first + 1000 * id_},start,{id_}\n" for id_ in ids)


def ids_in(lines):
    return [fields["id"] for _, _, fields in rows_in(lines)]


def _table(rows, mark=",", end="\n", header="ticks,event,id"):
    lines = [header.replace(",", mark), *(mark.join(map(str, row)) for row in rows)]
    return end.join(lines) + end


SPELLINGS = {
    "plain": lambda rows: _table(rows).encode(),
    "excel": lambda rows: _table(rows, ";", "\r\n", "TICKS,Event,id").encode("utf-8-sig"),
    "wide": lambda rows: _table(rows, "\t", "\r\n").encode("utf-16"),
    "windows": lambda rows: _table(rows).encode("cp1252"),
    "old mac": lambda rows: _table(rows, end="\r").encode(),
    "titled": lambda rows: (
        f"FPGA logger 2.1\n# run 7\n\n{_table(rows, ', ', chr(10) * 2)}".encode()
    ),
    "spaced": lambda rows: _table([(hex(t), n, i) for t, n, i in rows], "  ").encode(),
    "json": lambda rows: "".join(
        json.dumps({"ticks": t, "event": n, "id": i}) + "\n" for t, n, i in rows
    ).encode(),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_rows_cut_anywhere_give_the_same_events_in_every_spelling(bench, start, spelling):
    rows = [(bench.first + 1000 * at, NAMES[at % 3], 1000 + at) for at in range(9)]
    data, chance, live = SPELLINGS[spelling](rows), random.Random(1), start()
    while data:
        size = chance.choice((1, 2, 9, 70))
        append(bench.log, data[:size])
        data = data[size:]
        live.step(0.01)
    assert rows_in(live.stop()) == [(t, name, {"id": id_}) for t, name, id_ in rows]
    assert not any(finding.verdict.is_bad for finding in live.follower.findings)


def test_binary_records_may_be_cut_anywhere(bench, start):
    data = b"".join(struct.pack("<QHh", bench.first + at, 1 + at % 2, -at) for at in range(5))
    live = start(layout="<ticks:u64,kind:u16,id:i16", name_column="kind", names="1=start,2=done")
    for at in range(0, len(data), 7):
        append(bench.log, data[at : at + 7])
        live.step(0.01)
    assert rows_in(live.stop()) == [(bench.first + n, NAMES[n % 2], {"id": -n}) for n in range(5)]


def test_new_events_keys_and_quoted_lines_may_come_at_any_time(bench, start, tmp_path):
    live, first = start(), bench.first
    for text in ("ticks,event,id,note\n", f'{first},a,1,\n{first + 1},b,,"x\n', 'y"\n'):
        append(bench.log, text)
        live.step(0.01)
    assert rows_in(live.stop()) == [(first, "a", {"id": 1}), (first + 1, "b", {"note": "x\ny"})]
    bench.log.write_text("")
    live = start()
    for row in ({"ticks": first, "id": 1}, {"ticks": first + 1, "share": 0.5}):
        append(bench.log, json.dumps(row) + "\n")
        live.step(0.01)
    assert [fields for *_, fields in rows_in(live.stop())] == [{"id": 1}, {"share": 0.5}]


def test_a_half_written_row_is_never_printed(bench, start):
    with bench.log.open("w") as log:
        print("ticks,event,id\n" + csv_rows(bench, [1, 4096])[:-3], end="", file=log, flush=True)
        live = start()
        live.step()
        live.step(5)
        assert ids_in(live.stop()) == [1]
    assert live.codes == ["truncated/cut-row"]


@pytest.mark.parametrize("lacking", [0, 3])
def test_a_pipe_whose_writer_dies_in_a_counter_gives_no_time_for_it(bench, start, lacking):
    os.mkfifo(pipe := bench.log.with_suffix(".pipe"))
    live, last = start(pipe, name="fpga"), f"3,{bench.first + 3}"
    with pipe.open("w") as writer:
        for text in ("id,ticks\n", f"1,{bench.first}\n", f"2,{bench.first + 2}\n"):
            print(text, end="", file=writer, flush=True)
            live.step()
        writer.write(last[: len(last) - lacking])
    assert ids_in(live.stop()) == [1, 2, 3][: 2 if lacking else 3]
    assert live.codes == ["truncated/cut-row"] * bool(lacking)


def test_a_first_row_without_numbers_does_not_hide_the_others(bench, start):
    append(bench.log, "ticks,event,id\n-,,-\n" + csv_rows(bench, [1, 2]))
    assert ids_in((live := start()).stop()) == [1, 2]
    assert live.codes == ["skipped-lines/table-notes"]


def test_bad_rows_are_reported_and_the_others_kept(bench, start):
    live = start()
    append(bench.log, "ticks,event,id\n" + csv_rows(bench, [1]))
    live.step()
    bad = ["12x,start,9\n", f"{bench.first},,9\n", f"{bench.first},start\n", "1.7E+15,start,9\n"]
    append(bench.log, "".join(row + csv_rows(bench, [2 + at]) for at, row in enumerate(bad)))
    assert ids_in(live.stop()) == [1, 2, 3, 4, 5]
    assert sum(f.count for f in live.follower.findings if f.code == "corrupt") == len(bad)


@pytest.mark.parametrize("header", ["", "ticks,event,id\n"])
@pytest.mark.parametrize("way", ["rename", "empty"])
def test_a_rotated_log_loses_and_repeats_nothing(bench, start, way, header):
    live = start()
    append(bench.log, "ticks,event,id\n" + csv_rows(bench, range(10, 13)))
    live.step()
    if way == "rename":
        old = bench.log.rename(bench.log.with_suffix(".1"))
        live.step()
        bench.log.touch()
        live.step()
        append(old, csv_rows(bench, [13]))  # until the logger opens the new file
    else:
        append(bench.log, csv_rows(bench, [13]))
        live.step()
    bench.log.write_text(header + csv_rows(bench, range(14, 24)))
    assert ids_in(live.stop()) == list(range(10, 24))
    assert not any(finding.verdict.is_bad for finding in live.follower.findings)


def test_a_rotated_log_with_other_columns_is_refused(bench, start):
    live = start()
    append(bench.log, "ticks,event,id\n" + csv_rows(bench, [1]))
    live.step()
    bench.log.write_text(f"id,event,ticks\n2,start,{bench.first}\n")
    with pytest.raises(UnwarpError, match="its columns have changed"):
        live.stop()


def test_a_named_pipe_waits_for_its_writer_and_ends_with_it(bench, start, tmp_path):
    (pipe := tmp_path / "pipes" / "fpga").parent.mkdir()
    os.mkfifo(pipe)
    live = start(pipe)
    live.step()
    (device,) = live.follower._devices
    assert not device.has_ended(0)
    pipe.write_text("ticks,event,id\n" + csv_rows(bench, [1, 2]).rstrip())
    live.step()
    assert device.has_ended(0)
    assert ids_in(live.stop()) == [1, 2]


@pytest.mark.parametrize(
    ("text", "device", "message"),
    [
        (b"\x1f\x8b\x08\0\0\0", {}, "is packed"),
        (b"ticks,id\n5,1\n", {"hz": None}, "Give --hz"),
        (b"ticks,id\n5,1\n", {"time_column": "tsc"}, 'has no column "tsc"'),
        (b"ticks,id\n5,1\n", {"arrival_column": "seen"}, 'has no column "seen"'),
        (b"time_s,id\n5.25,1\n", {}, "whole ticks"),
        (b"", {"samples": None}, "nothing ties its counter"),
        (b"", {"samples": "sample(ticks,before_ns)"}, "not an event and its fields"),
        (b"", {"retime": ["a(ticks)"]}, "--retime cannot be used with --follow"),
    ],
)
def test_what_cannot_be_followed_is_refused_at_once(bench, start, text, device, message):
    append(bench.log, text)
    with pytest.raises(UnwarpError, match=message):
        start(**device).step()


def test_a_misspelled_sample_is_refused_if_the_trace_is_finished(bench):
    device = Device(bench.log, hz=HZ, samples="sampel(ticks)")
    with pytest.raises(UnwarpError, match="Did you mean sample"):
        list(unwarp.follow(bench.trace, devices=device, idle="0s"))
