"""`merge` undoes what needs no guess, takes a trace's clocks apart, and joins unlike formats."""

import shutil
import struct
from pathlib import Path

import numpy as np
import pytest

import unwarp
from support.babeltrace import babeltrace_events
from support.captures import EPOCH_NS, Packet, Seen, save, warped
from support.needs import ROOT
from support.network import write_host
from support.plain_ctf import plain_trace
from unwarp import UnwarpError
from unwarp.formats.find import open_traces

FROZEN = Path(__file__).with_name("bounds-version-1")
TWO_CLOCKS = """/* CTF 1.8 */
typealias integer { size = 64; align = 8; } := u64;
trace { major = 1; minor = 8; byte_order = le; packet.header := struct { u64 stream_id; }; };
clock { name = cpu; freq = 1000000000; };
clock { name = dsp; freq = 1000000000; };
typealias integer { size = 64; align = 8; map = clock.cpu.value; } := on_cpu;
typealias integer { size = 64; align = 8; map = clock.dsp.value; } := on_dsp;
stream { id = 0; event.header := struct { u64 id; on_cpu timestamp; }; };
stream { id = 1; event.header := struct { u64 id; on_dsp timestamp; }; };
event { name = ask; id = 0; stream_id = 0; fields := struct { u64 n; }; };
event { name = done; id = 1; stream_id = 0; fields := struct { u64 n; }; };
event { name = work; id = 0; stream_id = 1; fields := struct { u64 n; }; };
"""


def verdicts(result):
    return {(each.code, each.verdict) for each in result.findings}


def test_a_false_wrap_is_undone(tmp_path):
    result = unwarp.merge(ROOT / "examples/faults/irq-race-false-wrap", output=tmp_path / "out")

    times = {
        line.split("seq = ")[1].split()[0]: ns for ns, line in babeltrace_events(result.output)
    }
    assert verdicts(result) == {("backward-step", "benign")}
    assert (times["120"], times["121"], times["122"]) == (
        5_127_929_664,
        5_127_927_364,
        5_134_506_526,
    )


@pytest.mark.parametrize("counter", [None, "24@1e6"])
def test_a_counters_wraps_are_undone_only_if_it_is_stated(tmp_path, counter):
    truth = [1000 * (70_000 * n + n * n % 997) for n in range(900)]
    events = [(ns % (1000 << 24), 0) for ns in truth]
    trace = plain_trace(tmp_path / "board", [("tick", "")], events, per_packet=1)

    result = unwarp.merge(trace, output=tmp_path / "out", counter=counter)

    times = [ns for ns, _ in babeltrace_events(result.output)]
    assert (result.ok, times == truth) == (bool(counter), bool(counter))
    assert "missed-wrap" in dict(verdicts(result))


def test_a_counter_is_refused_beside_evidence_that_quotes_its_stamps(tmp_path):
    trace, device = ROOT / "examples/faults/scaled-counter-wrap", unwarp.Device("x", samples="y")

    with pytest.raises(UnwarpError, match="not the times that samples"):
        unwarp.merge(trace, devices=device, output=tmp_path / "out", counter="32@48e6")


@pytest.mark.parametrize("reference", [None, "dsp"])
def test_two_clocks_of_one_trace_are_lined_up(tmp_path, reference):
    (tmp_path / "soc").mkdir()
    (tmp_path / "soc" / "metadata").write_text(TWO_CLOCKS)
    asked, ahead_ns = [10**9 + 10**6 * n + n * n % 911 for n in range(50)], 7 * 10**9
    cpu = [v for n, ns in enumerate(asked) for v in (0, ns, n, 1, ns + 4001, n)]
    dsp = [v for n, ns in enumerate(asked) for v in (0, ns + 2000 + ahead_ns, n)]
    for number, words in enumerate((cpu, dsp)):
        (tmp_path / "soc" / f"s{number}").write_bytes(
            struct.pack(f"<{len(words) + 1}Q", number, *words)
        )

    result = unwarp.merge(
        tmp_path / "soc",
        match="ask < work < done by n",
        output=tmp_path / "out",
        reference=reference,
    )

    times = [ns - ahead_ns * bool(reference) for ns, _ in babeltrace_events(result.output)]
    truth = [ns + after for ns in asked for after in (0, 2000, 4001)]
    assert (result.ok, result.clocks[0].name) == (True, f"soc/{reference or 'cpu'}")
    assert max(abs(a - b) for a, b in zip(times, truth, strict=True)) < 100


def test_an_unknown_reference_is_refused_with_the_known_ones(tmp_path):
    with pytest.raises(UnwarpError, match="packet-overlap"):
        unwarp.merge(ROOT / "examples/faults/packet-overlap", output=tmp_path / "o", reference="x")


def test_a_capture_is_lined_up_with_a_kernel_trace(tmp_path):
    traced, captured = [], []
    for seq in range(1, 200):
        at, is_out = 10**7 * seq + seq * seq % 911, seq % 2
        ends = ("192.0.2.1", "192.0.2.2")[:: 1 if is_out else -1]
        traced.append((at, EPOCH_NS + at, 1 - is_out, seq))
        packet = Packet(*ends, seq=seq, ack=7, flags=0x18)
        captured.append(Seen(EPOCH_NS + at + (40_000 if is_out else -40_000), packet))
    truth = save(tmp_path / "b.pcap", captured, warped(10**9, 30))

    result = unwarp.merge(
        write_host(tmp_path / "a", traced), tmp_path / "b.pcap", output=tmp_path / "o"
    )

    assert (result.findings, result.rules[0].after.pairs) == ([], 199)
    for event, true_ns in zip(unwarp.open(tmp_path / "o" / "b.pcap"), truth, strict=True):
        assert event.earliest_ns <= true_ns <= event.latest_ns


def test_bounds_of_version_1_still_open(tmp_path):
    events = list(unwarp.open(FROZEN / "b.pcap"))
    shutil.copytree(FROZEN, tmp_path / "newer")
    file = tmp_path / "newer" / "unwarp" / "b.pcap.0.bounds"
    file.write_bytes(file.read_bytes().replace(b'"version": 1', b'"version": 2'))

    sides = [(e.earliest_ns - e.time_ns, e.latest_ns - e.time_ns) for e in events]
    assert sides == [(-110400, 110431), (-110437, 110395), (-114286, 114335), (-114325, 114297)]
    (saved,) = open_traces([FROZEN / "b.pcap"])[0].streams[0].retimings
    assert (saved.raw_ticks(np.arange(4)) // 1000 - 10**6).tolist() == [
        e.time_ns // 1000 for e in events
    ]
    with pytest.raises(UnwarpError, match="version 2"):
        unwarp.open(tmp_path / "newer")
