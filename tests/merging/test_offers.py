"""The commands that `merge` offers when it has no evidence run, and place events rightly."""

import shlex
import shutil

import numpy as np
import pytest

import unwarp
from support.command import run
from support.drifting import MS, SECOND, Clocks
from support.needs import FPGA_JOB
from support.network import EPOCH_NS, simulate_hosts, write_host
from unwarp.merging import glimpses


def offered(*words):
    """Return each command's title and its words."""
    lines = run("merge", *words, status=2).stderr.splitlines()
    commands = [at for at, line in enumerate(lines) if line.strip().startswith("unwarp merge")]
    return [(lines[at - 1].strip(), shlex.split(lines[at])[1:]) for at in commands]


def errors_ns(folder, true_ns=None):
    events = list(unwarp.open(folder))
    true_ns = [e.fields["skbaddr"] for e in events] if true_ns is None else true_ns.tolist()
    for event, true in zip(events, true_ns, strict=True):
        assert (event.earliest_ns or true) <= true <= (event.latest_ns or true)
    return abs(np.array([event.time_ns for event in events]) - true_ns)


def test_the_fpga_job_is_offered_its_samples_and_its_calls(tmp_path):
    log, output = shutil.copy(FPGA_JOB / "fpga.csv", tmp_path / "it's $x.csv"), tmp_path / "o ut"
    true_ns = np.loadtxt(FPGA_JOB / "truth.csv", int, delimiter=",", skiprows=1, usecols=3)

    offers = offered(FPGA_JOB / "trace", "--device", log, "--no-daemon", "-o", output)

    assert not output.exists()
    titles = [title.removeprefix("it's $x: ") for title, _ in offers]
    assert titles == ["199 reads of the counter", "16,758 pairs, both ways"]
    for (_, words), worst_ns in zip(offers, (200, 2000), strict=True):
        run(*words, "--force")
        assert errors_ns(output / "it's $x", true_ns + 1798185051759675711).max() < worst_ns


def test_a_log_of_low_bits_is_offered_the_counter_and_no_host_time(tmp_path):
    header, *rows = (FPGA_JOB / "fpga.csv").read_text().splitlines()
    low = [f"{int(ticks) % 2**28},{rest}" for ticks, rest in (row.split(",", 1) for row in rows)]
    (log := tmp_path / "low.csv").write_text("\n".join([header, *low, ""]))
    true_ns = np.loadtxt(FPGA_JOB / "truth.csv", int, delimiter=",", skiprows=1, usecols=3)

    offers = offered(FPGA_JOB / "trace", "--device", log, "-o", tmp_path / "out")

    assert len(offers) == 2
    for _, words in offers:
        run(*words, "--force")
        assert errors_ns(tmp_path / "out/low", true_ns + 1798185051759675711).max() < 2000


def recorded(folder, clock, **events):
    """Write a host whose `skbaddr` is a message's number. Return the true times."""
    rows = [
        (int(clock(at)), 7 * n + 10**6 * kind_keys, name == "got", 0)
        for name, (kind_keys, times) in events.items()
        for n, at in enumerate(times.tolist())
    ]
    metadata = write_host(folder, rows) / "metadata"  # under these names, they are no evidence
    text = metadata.read_text().replace("net_dev_queue", "put")
    metadata.write_text(text.replace("net_if_receive_skb", "got"))
    return EPOCH_NS + np.sort(np.concatenate([times for _, times in events.values()]))


@pytest.mark.parametrize("shape", ["one way", "two flows", "calls", "called"])
def test_hosts_are_offered_rules_in_the_true_order(tmp_path, shape):
    clocks = Clocks(seconds=5)
    sent, other = clocks.instants(400), clocks.instants(400)
    came = sent + clocks.delays(400)
    left = came + 30_000 if shape.startswith("call") else other
    keys = int(shape == "two flows")
    near, far = {"put": (0, sent)}, {"got": (0, came)}
    if shape != "one way":
        near["got"], far["put"] = (keys, left + clocks.delays(400)), (keys, left)
    near, far = (far, near) if shape == "called" else (near, far)
    recorded(tmp_path / "a", int, **near)
    true_ns = recorded(tmp_path / "b", lambda at: at * 1.00004 + 9 * SECOND, **far)

    ((title, words),) = offered(tmp_path / "a", tmp_path / "b", "-o", tmp_path / "out")
    run(*words)

    assert title == ("b: 400 pairs, one way" if shape == "one way" else "b: 800 pairs, both ways")
    assert errors_ns(tmp_path / "out/b", true_ns).max() < 50_000


def test_equal_ids_that_keep_no_step_are_not_offered(tmp_path):
    clocks = Clocks(seconds=5)
    recorded(tmp_path / "a", int, put=(0, clocks.instants(400)))
    recorded(tmp_path / "b", int, got=(0, clocks.instants(400, 0, 3)))

    with pytest.raises(unwarp.UnwarpError, match="found no clock samples and no shared key for b"):
        unwarp.merge(tmp_path / "a", tmp_path / "b", output=tmp_path / "out")


def test_a_long_trace_is_searched_only_in_part(tmp_path, monkeypatch):
    clocks = Clocks(seconds=5)
    sent = clocks.instants(30_000)
    recorded(tmp_path / "a", int, put=(0, sent))
    recorded(tmp_path / "b", int, got=(0, sent + clocks.delays(len(sent))))
    monkeypatch.setattr(glimpses, "_MOST_EVENTS", 1000)

    with pytest.raises(unwarp.UnwarpError, match=r"at least \d,\d+ pairs(?s:.*)'put < got by"):
        unwarp.merge(tmp_path / "a", tmp_path / "b", output=tmp_path / "out")


def test_an_arrival_column_is_offered_beside_hosts_that_have_evidence(tmp_path):
    hosts = simulate_hosts(tmp_path, {("a", "b"): 9000, ("b", "a"): 9000}, messages=50, seconds=5)
    clocks = Clocks(seconds=5, first_ns=EPOCH_NS + SECOND)
    at = clocks.instants(2000)
    rows = np.column_stack([clocks.ticks(at).astype(int), clocks.host(at + clocks.delays(len(at)))])
    np.savetxt(tmp_path / "log.csv", rows, "%d", ",", header="ticks,got", comments="")

    with pytest.raises(unwarp.UnwarpError) as raised:
        unwarp.merge(*hosts, devices=unwarp.Device(tmp_path / "log.csv"), output=tmp_path / "out")
    title, command = raised.value.advice.splitlines()[-2:]
    run(*shlex.split(command)[1:])

    assert "arrival times" in title
    assert errors_ns(tmp_path / "out/log", clocks.host(at)).max() < MS
