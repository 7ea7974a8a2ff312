"""Damage that costs babeltrace2 the whole trace, done to a generated LTTng-like one.

The truth comes from walking the undamaged bytes with the generator's own description.
"""

import json
import resource
import shutil
import struct
from dataclasses import dataclass

import pytest

from make_trace import CLASSES, ORIGIN_NS, PACKET, PREAMBLE, write_trace
from support.babeltrace import babeltrace_events
from support.command import run
from support.ctf import Trace, overwrite, packet

EVENTS = 80_000
SIZES = {"i4": 4, "u4": 4, "i8": 8, "u8": 8, "ptr": 8, "comm": 16}
FIELDS = {number: [f.split(":")[0] for f in spec.split()] for number, _, _, spec in CLASSES}


@dataclass
class Record:
    offset: int
    end: int
    ticks: int
    id: int
    extended: bool


def walk(data):
    for start in range(0, len(data), PACKET):
        _, _, _, _, ticks, _, content, *_ = PREAMBLE.unpack_from(data, start)
        at = start + PREAMBLE.size
        while at < start + content // 8:
            (word,) = struct.unpack_from("<I", data, at)
            extended, end = word & 31 == 31, at + 4
            number, ticks = word & 31, ticks + ((word >> 5) - ticks) % 2**27
            if extended:
                (number, ticks), end = struct.unpack_from("<IQ", data, at + 1), at + 13
            for kind in FIELDS[number]:
                if kind == "string":
                    end = data.index(0, end) + 1
                else:
                    end += SIZES.get(kind) or 4 + struct.unpack_from("<I", data, end)[0]
            yield Record(at, end, ticks, number, extended)
            at = end


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    write_trace(folder, EVENTS, streams=1, seed=3, overlap=False)
    return folder, list(walk((folder / "channel0_0").read_bytes()))


@pytest.fixture
def damaged(sound, tmp_path):
    shutil.copytree(sound[0], tmp_path / "in")
    return tmp_path / "in" / "channel0_0", sound[1]


def capped():
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))


def expect(path, code, offset, ticks):
    """Require a located finding, a warning from `dump`, and these times before and after `fix`."""
    folder, output = path.parent, path.parent.with_name("out")
    report = json.loads(run("check", folder, "--json", status=1, preexec_fn=capped).stdout)
    shown = run("dump", folder, preexec_fn=capped)
    run("fix", folder, "-o", output, preexec_fn=capped)

    (finding,) = report["findings"]
    assert (finding["code"], finding["verdict"]) == (code, "fault")
    assert (finding["places"][0]["file"], finding["places"][0]["offset"]) == (str(path), offset)
    assert f"{path}, byte {offset}: {code}" in shown.stderr
    assert report["events"] == shown.stdout.count("\n") == len(ticks)
    assert [time - ORIGIN_NS for time, _ in babeltrace_events(output)] == sorted(ticks)


def test_last_packet_truncated(damaged):
    path, records = damaged
    size = 2 * PACKET + 100_003
    path.write_bytes(path.read_bytes()[:size])

    expect(path, "truncated", 2 * PACKET, [r.ticks for r in records if r.end <= size])


def test_zeros_appended(damaged):
    path, records = damaged
    size, output = path.stat().st_size, path.parent.with_name("out")
    overwrite(path, size, bytes(1 << 20))

    (finding,) = json.loads(run("check", path.parent, "--json").stdout)["findings"]
    run("fix", path.parent, "-o", output)

    assert (finding["code"], finding["places"][0]["offset"]) == ("zero-tail", size)
    assert [time - ORIGIN_NS for time, _ in babeltrace_events(output)] == [r.ticks for r in records]


@pytest.mark.parametrize("into", [0, 2, 6])
def test_tail_of_the_last_packet_zeroed(damaged, into):
    path, records = damaged
    first = next(r for r in records[-5_000:] if r.id == 6)
    overwrite(path, first.offset + into, bytes(path.stat().st_size - first.offset - into))

    expect(path, "corrupt", first.offset, [r.ticks for r in records if r.offset < first.offset])


def test_one_bad_magic(damaged):
    path, records = damaged
    overwrite(path, PACKET, b"\xde\xad\xbe\xef")

    expect(path, "corrupt", PACKET, [r.ticks for r in records])


@pytest.mark.parametrize("extended", [True, False], ids=["64-bit", "27-bit"])
def test_one_time_3353_ns_backwards(damaged, extended):
    path, records = damaged
    at = next(i for i in range(40_000, EVENTS) if records[i].extended == extended)
    ticks = [r.ticks for r in records]
    ticks[at] = ticks[at - 1] - 3_353
    compact = struct.pack("<I", ticks[at] % 2**27 << 5 | records[at].id % 32)
    overwrite(
        path,
        records[at].offset + 5 * extended,
        struct.pack("<Q", ticks[at]) if extended else compact,
    )

    expect(path, "backward-step", records[at].offset, ticks)


@pytest.mark.parametrize("length", [0xFFFF_FFF0, 10_000_000])
def test_an_absurd_sequence_length(damaged, length):
    path, records = damaged
    hit = next(r for r in records[40_000:] if r.id == 40)
    overwrite(path, hit.offset + 13 + 8, struct.pack("<I", length))

    expect(path, "corrupt", hit.offset, [r.ticks for r in records if r is not hit])


def test_benign_packet_overlap(tmp_path):
    (tmp_path / "in").mkdir()
    truth = write_trace(tmp_path / "in", EVENTS, streams=2, seed=3, overlap=True)

    (finding,) = json.loads(run("check", tmp_path / "in", "--json").stdout)["findings"]
    run("fix", tmp_path / "in", "-o", tmp_path / "out")

    assert (finding["code"], finding["verdict"], finding["worst_ns"]) == (
        "packet-overlap",
        "benign",
        840,
    )
    assert (
        sum(time for time, _ in babeltrace_events(tmp_path / "out")) % 2**64
        == truth["sum_ns_mod_2_64"]
    )


def test_no_metadata(damaged):
    path, _ = damaged
    path.with_name("metadata").unlink()

    message = run("check", path.parent, status=2).stderr

    assert f'{path.parent}: holds the CTF stream "channel0_0" but no "metadata" file' in message


def test_two_thousand_stream_files(tmp_path):
    trace = Trace(tmp_path / "in")
    for cpu in range(2_000):
        trace.stream(packet([2_000 - cpu], end=5_000), packet([4_000 + cpu]), name=f"chan_{cpu}")

    run("fix", tmp_path / "in", "-o", tmp_path / "out", preexec_fn=capped)
    lines = run("dump", tmp_path / "out", preexec_fn=capped).stdout.splitlines()

    assert [int(line[2:11]) for line in lines] == [*range(1, 2_001), *range(4_000, 6_000)]


@pytest.mark.parametrize("depth", [1_000, 10_000])
def test_structs_nested_too_deep(tmp_path, depth):
    nested = "struct { " * depth + "integer { size = 8; } x; " + "} s; " * depth
    (tmp_path / "metadata").write_text(
        "/* CTF 1.8 */\ntrace { major = 1; minor = 8; byte_order = le; };\n"
        f"event {{ name = e; fields := struct {{ {nested} }}; }};"
    )
    (tmp_path / "stream").write_bytes(b"\1")

    message = run("check", tmp_path, status=2, preexec_fn=capped, timeout=20).stderr

    assert "metadata:3:" in message
    assert "64" in message
