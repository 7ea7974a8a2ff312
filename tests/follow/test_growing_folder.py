"""A CTF folder is read while it is written: each event once, and nothing before it is whole."""

import os
import random
import time
from itertools import pairwise
from pathlib import Path

import pytest

from support import ctf
from unwarp import formats
from unwarp.errors import UnwarpError
from unwarp.formats.find import open_traces
from unwarp.formats.growing import is_held
from unwarp.model import Request
from unwarp.time import OPEN_LATE, SECOND


class Reader:
    def __init__(self, folder):
        self.source = formats.named("ctf").follow(str(folder), "host")
        self.times, self.findings, self.passed_ns = {}, [], {}

    def read(self, is_last=False):
        """Read all that is there, and return the new times."""
        new = []
        while True:
            self.source._list_at_ns = 0
            news = self.source.read(is_last)
            self.findings += news.findings
            self.passed_ns |= news.passed_ns
            for batch in news.batches:
                times = batch.events["time_ns"].tolist()
                self.times.setdefault(batch.streams[0].name, []).extend(times)
                new += times
            if news.unread_ns == OPEN_LATE:
                return new


def append(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(data)


@pytest.fixture
def whole(tmp_path):
    """The metadata and the packets of a stream with ten events in each, 100 ns apart."""
    trace = ctf.Trace(tmp_path / "whole", header="compact")
    data = trace.stream(*ctf.packets_of(range(100, 5100, 100), 10)).read_bytes()
    edges = [*trace.packet_offsets["chan_0"], len(data)]
    packets = [data[begin:end] for begin, end in pairwise(edges)]
    (tmp_path / "live").mkdir()
    return (trace.folder / "metadata").read_bytes(), packets


def test_half_written_metadata_and_packets_are_waited_for(tmp_path, whole):
    (metadata, packets), live = whole, tmp_path / "live"
    reader = Reader(live)
    append(live / "metadata", metadata[:300])
    append(live / "chan_0", packets[0] + packets[1][:20])
    assert reader.read() == []
    append(live / "metadata", metadata[300:])
    assert reader.read() == list(range(100, 1100, 100))
    append(live / "chan_0", packets[1][20:-1])
    assert reader.read() == []
    append(live / "chan_0", packets[1][-1:])
    assert reader.read() == list(range(1100, 2100, 100))
    assert (reader.findings, reader.passed_ns) == ([], {("host", "chan_0"): 2000})


def test_an_event_waits_for_its_declaration(tmp_path):
    trace = ctf.Trace(tmp_path)
    trace.stream(ctf.packet([ctf.Event(5, 0), ctf.Event(6, 1, kind=1)]))
    text = (tmp_path / "metadata").read_bytes()
    cut = text.rindex(b"event {")
    (tmp_path / "metadata").write_bytes(text[:cut])
    reader = Reader(tmp_path)
    assert reader.read() == []
    append(tmp_path / "metadata", text[cut:])
    assert (reader.read(), reader.findings) == ([5, 6], [])


def test_a_trace_that_is_first_seen_as_it_rotates_is_not_named_after_that(tmp_path, whole):
    (metadata, packets), folder = whole, tmp_path / "live" / ".tmp_old_chunk" / "ust"
    append(folder / "metadata", metadata)
    append(folder / "chan_0", packets[0])
    (batch,) = Reader(tmp_path / "live").source.read().batches
    assert batch.streams[0].trace_name == "host/ust"


def test_a_rotation_loses_and_repeats_nothing(tmp_path, whole):
    (metadata, packets), live = whole, tmp_path / "live"
    metadata = metadata.replace(b"major", b'uuid = "2a6422d0-6cee-11e0-8c08-cb07d7b3a564"; major')
    append(live / "ust/metadata", metadata)
    append(live / "ust/chan_0", packets[0])
    reader = Reader(live)
    reader.read()
    append(live / "ust/chan_0", packets[1])
    (live / "archives/chunk-0").mkdir(parents=True)
    (live / "ust").rename(live / "archives/chunk-0/ust")
    append(live / "ust/metadata", metadata)
    append(live / "ust/chan_0", b"".join(packets[2:]))
    reader.read()
    assert (reader.times, reader.findings) == ({"chan_0": list(range(100, 5100, 100))}, [])


def test_a_ring_of_files_that_overtakes_the_reader_is_a_counted_loss(tmp_path, whole):
    (metadata, packets), live = whole, tmp_path / "live"
    append(live / "metadata", metadata)
    append(live / "chan_0_0", packets[0])
    reader = Reader(live)
    reader.read()
    (live / "chan_0_0").write_bytes(packets[4])
    (live / "chan_0_1").write_bytes(packets[3])
    assert reader.read() == list(range(3100, 5100, 100))
    assert [(each.code, each.lost) for each in reader.findings] == [("lost-packets", 2)]


def test_damage_is_stepped_over_and_a_torn_end_is_salvaged_at_last(tmp_path, whole):
    (metadata, packets), live = whole, tmp_path / "live"
    append(live / "metadata", metadata)
    append(live / "chan_0", packets[0] + b"\x55" * 90 + packets[1] + packets[2][:-13])
    reader = Reader(live)
    assert reader.read() == list(range(100, 2100, 100))
    assert reader.read(is_last=True) == list(range(2100, 2900, 100))
    places = [(each.code, each.places[0].file) for each in reader.findings]
    assert places == [(code, str(live / "chan_0")) for code in ("corrupt", "truncated")]


def test_dropped_events_are_counted_once(tmp_path):
    trace = ctf.Trace(tmp_path)
    packets = [ctf.packet([10 * n + 1], discarded=lost) for n, lost in enumerate((0, 3, 3, 7))]
    reader = Reader(tmp_path)
    for count in range(1, 5):
        trace.stream(*packets[:count], cpu=0)
        reader.read()
    assert [(each.code, each.lost) for each in reader.findings] == [
        ("lost-events", 3),
        ("lost-events", 4),
    ]


def test_a_real_trace_in_random_pieces_gives_the_events_of_the_whole(tmp_path):
    source, chance = Path(__file__).parents[2] / "examples/fpga-job/trace", random.Random(3)
    left = {name: (source / name).read_bytes() for name in ("metadata", "ch_0", "ch_1")}
    reader = Reader(tmp_path)
    while left := {name: data for name, data in left.items() if data}:
        name = chance.choice(sorted(left))
        size = chance.randint(1, 900 if name == "metadata" else 30_000)
        append(tmp_path / name, left[name][:size])
        left[name] = left[name][size:]
        reader.read()
    (trace,) = open_traces([source])
    assert reader.findings == []
    assert reader.times == {
        s.name: [t for b in s.batches(Request()) for t in b.events["time_ns"].tolist()]
        for s in trace.streams
    }


def test_a_folder_ends_only_when_it_is_old_and_nobody_holds_it(tmp_path):
    path = ctf.Trace(tmp_path).stream(ctf.packet([1]))
    for each in tmp_path.iterdir():
        os.utime(each, (time.time() - 60,) * 2)
    with path.open("ab"):
        held = Reader(tmp_path)
        held.read()
        assert not held.source.has_ended(SECOND)
    with path.open("rb"):
        assert not is_held(tmp_path)
    reader = Reader(tmp_path)
    reader.read()
    assert reader.source.has_ended(30 * SECOND)
    assert not reader.source.has_ended(3600 * SECOND)


def test_streams_without_packets_are_refused(tmp_path):
    ctf.Trace(tmp_path, framed=False).stream(ctf.packet([1, 2]))
    with pytest.raises(UnwarpError, match="cannot be followed: its packets do not say where"):
        Reader(tmp_path).read()
