"""Analysers' exports and VCD files, as edges."""

import subprocess
from itertools import pairwise
from random import Random

import pytest
import vcd

import unwarp
from support.needs import program
from support.tables import events, findings, shifted, times
from unwarp import UnwarpError

EDGES = [(2, "a.rise"), (3, "b.fall"), (5, "a.fall"), (5, "b.rise")]
LEVELS = list(enumerate([(0, 1), (0, 1), (1, 1), (1, 0), (1, 0), (0, 1), (0, 1)]))


def sampled(head, row, rows=LEVELS):
    return head + "".join(row.format(n, *levels) for n, levels in rows)


ILA = "Sample in Buffer,Sample in Window,TRIGGER,top/a,top/b\n"
ILA += "Radix - UNSIGNED,UNSIGNED,UNSIGNED,HEX,BINARY\n"
CHANGES = [LEVELS[at] for at in (0, 2, 3, 5)]
EXPORTS = {
    "Vivado": (sampled(ILA, "{0},{0},0,{1},{2}\n"), 1),
    "SignalTap": (
        sampled(
            "Groups:\n\nData:\ntime unit: us, top:u|a, top:u|b, \n0, X, X, \n",
            "{0}, {1}, {2}, \n",
            LEVELS[1:],
        ),
        1000,
    ),
    "Logic 1": (sampled("Time[s], a, b\r\n", "0.00000{0}000000000, {1}, {2}\r\n", CHANGES), 1000),
    "Logic 1 by sample": (sampled("Sample, a, b\r\n", "{0}, {1}, {2}\r\n", CHANGES), 1),
    "Logic 2": (sampled("Time [s],a,b\n", "0.00000{0}000,{1},{2}\n", CHANGES), 1000),
    "Logic 2 with dates": (
        sampled("Time [s],a,b\n", "1970-01-01T00:00:00.00000{0}000+00:00,{1},{2}\n", CHANGES),
        1000,
    ),
}


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "capture").write_bytes(text.encode())
        return tmp_path / "capture"

    return write


@pytest.mark.parametrize("export", EXPORTS)
def test_an_export_is_its_edges_and_all_its_rows_move(file, export):
    text, tick_ns = EXPORTS[export]
    path = file(text)

    assert events(path) == [(n * tick_ns, name, {}) for n, name in EDGES]
    assert unwarp.check(path).ok
    with unwarp.reading(signal="b"):
        assert [name for _, name, _ in events(path)] == ["b.fall", "b.rise"]
        later = shifted(path, 3 * tick_ns)
    assert events(later) == [((n + 3) * tick_ns, name, {}) for n, name in EDGES]


def test_a_probe_that_counts_time_makes_rows_events_unless_a_signal_is_named(file):
    head = "Sample in Buffer,Sample in Window,TRIGGER,u/ts[15:0],u/go,u/tag[3:0]\n"
    head += "Radix - UNSIGNED,UNSIGNED,UNSIGNED,HEX,HEX,BINARY\n"
    path = file(head + "0,0,0,0010,0,0011\n1,0,0,00ff,1,1010\n")

    assert [(t, fields["u/tag[3:0]"]) for t, _, fields in events(path)] == [(16, 3), (255, 10)]
    assert shifted(path, 1).read_text() == head + "0,0,0,0011,0,0011\n1,0,0,0100,1,1010\n"
    with unwarp.reading(signal="go"):
        assert events(path) == [(255, "go.rise", {"tag": 10})]
    with pytest.raises(UnwarpError, match="several windows"):
        events(file(ILA + "0,0,0,0,1\n1,0,0,1,1\n"))


def test_signaltap_gives_the_radix_of_each_group(file):
    groups = "Groups:\nt|n[7..0] =, t|n[7], t|n[0],  hex\nt|m[1..0] =, t|m[1], t|m[0],  binary\n\n"
    rows = "0, XX, XX, \n20, 09, 01, \n40, 10, 10, \n"

    assert events(file(groups + "Data:\ntime unit: ns, t|n[7..0], t|m[1..0], \n" + rows)) == [
        (40, "n.change", {"value": 16}),
        (40, "m.change", {"value": 2}),
    ]


def test_a_signal_that_is_not_there_lists_those_that_are(file):
    with pytest.raises(UnwarpError, match=r'no signal "c"\n.*a, b'), unwarp.reading(signal="c"):
        events(file(EXPORTS["Logic 2"][0]))


@pytest.mark.parametrize("output", ["csv", "csv:time=true", "csv:time=true:label=channel", "vcd"])
@pytest.mark.parametrize("hz", [10**6, 24 * 10**6])
def test_sigrok_gives_the_edges_of_its_raw_samples(tmp_path, hz, output):
    def sigrok(form):
        words = [
            "-d",
            "demo:analog_channels=0",
            "--config",
            f"samplerate={hz}",
            "--samples",
            "3000",
        ]
        subprocess.run(
            [program("sigrok-cli"), *words, "-O", form, "-o", tmp_path / form], check=True
        )
        return tmp_path / form

    levels = [each >> 2 & 1 for each in sigrok("binary").read_bytes()]
    truth = [(n, ("D2.fall", "D2.rise")[b]) for n, (a, b) in enumerate(pairwise(levels)) if a != b]

    with unwarp.reading(signal="D2"):
        found = events(sigrok(output))

    assert [name for _, name, _ in found] == [name for _, name in truth]
    for (time_ns, *_), (n, _) in zip(found, truth, strict=True):
        assert abs(time_ns - found[0][0] - (n - truth[0][0]) * 10**9 / hz) <= 1.1


DESIGN = """`timescale 1ns/1ps
module part(input alias_of_clk); reg clk = 0; endmodule
module top;
  reg clk = 0; reg [7:0] n; real r; event e; reg line = 1; part u(.alias_of_clk(clk));
  always #5 clk = ~clk;
  initial begin
    $dumpfile("dump.vcd"); $dumpvars;
    #1 n = 5; #1 n = 200; #1 n = 8'b1x; r = 2; #1 ->e; #2 line = 1'bz; #1 line = 0; #5 $finish;
  end
endmodule
"""


def test_a_simulator_s_dump_has_its_edges_and_changes(tmp_path):
    (tmp_path / "top.v").write_text(DESIGN)
    subprocess.run([program("iverilog"), "top.v"], cwd=tmp_path, check=True)
    subprocess.run([program("vvp"), "a.out"], cwd=tmp_path, check=True, capture_output=True)
    path, today_ns = tmp_path / "dump.vcd", 1_800_000_000 * 10**9

    truth = [
        (2, "n.change", {"value": 200}),
        (3, "n.change", {"text": "1x"}),
        (3, "r.change", {"real": 2.0}),
        (4, "e.change", {"value": 1}),
        (5, "top.clk.rise", {}),
        (6, "line.change", {"text": "z"}),
        (7, "line.change", {"value": 0}),
        (10, "top.clk.fall", {}),
    ]
    for by_ns in (0, 100, -100, today_ns):  # the last is too much for picoseconds
        found = sorted(events(shifted(path, by_ns)), key=lambda each: each[:2])
        assert found == [(time_ns + by_ns, *rest) for time_ns, *rest in truth]
    with unwarp.reading(signal="alias_of_clk"):
        assert [name for _, name, _ in events(path)] == ["alias_of_clk.rise", "alias_of_clk.fall"]
    with pytest.raises(UnwarpError, match=r"top\.clk, u\.clk"), unwarp.reading(signal="clk"):
        events(path)


def test_codes_that_look_like_times_or_values_hold_across_windows(tmp_path):
    random, truth, path = Random(1), [], tmp_path / "t.vcd"
    with path.open("w") as file, vcd.VCDWriter(file, "10 ns") as writer:
        sizes = [1 + 11 * (n % 3 > 0) for n in range(200)]  # so many use every character in codes
        wires = [
            writer.register_var("top", f"s{n}", "wire", size, 0) for n, size in enumerate(sizes)
        ]
        values = [0] * len(wires)
        for tick in range(1, 40_000):
            for n in random.sample(range(len(wires)), 4):
                values[n] = (values[n] + random.randrange(1, 2 ** sizes[n])) % 2 ** sizes[n]
                writer.change(wires[n], tick, values[n])
                edge = (f"s{n}.{('fall', 'rise')[values[n] & 1]}", {})
                own = edge if sizes[n] == 1 else (f"s{n}.change", {"value": values[n]})
                truth += [(10 * tick, *own)] * (n in (1, 2, 3, 64, 65, 81, 82))

    with unwarp.reading(signal=["s[123]", "s6[45]", "s8[12]"]):
        assert events(path) == truth
    assert (path.stat().st_size > 2**21, findings(path)) == (True, [])


HEAD = "$timescale 1ns $end $var wire 1 ! a $end $var wire 1 !! b $end $enddefinitions $end\n"


@pytest.mark.parametrize(
    ("body", "codes"),
    [
        ("#0 0! #10 1!\n$comment\nbar #3 0!\n$end\n#20", []),
        ("#0 0! #10 1! #2", ["truncated"]),
        ("#0 0! #10 1! #20 0!", ["truncated"]),  # it may be the start of !!
        ("#0 0! #10 1! 1? #1x #20\n", ["corrupt"]),
    ],
)
def test_damage_is_found_and_fix_leaves_it_out(file, tmp_path, body, codes):
    repair = unwarp.fix(file(HEAD + body), output=tmp_path / "out")

    assert [each.code for each in repair.before.findings] == codes
    assert (times(tmp_path / "out"), repair.findings) == ([10], [])


def test_an_old_export_without_radixes_shows_them_by_its_digits(file):
    head = "Sample in Buffer,Sample in Window,TRIGGER,u/count[11:0],u/n[7:0]\n"

    with unwarp.reading(time_column="count"):
        found = events(file(head + "0,0,0,010,10\n1,1,0,120,20\n"))

    assert [(time_ns, fields["u/n[7:0]"]) for time_ns, _, fields in found] == [(16, 10), (288, 20)]
