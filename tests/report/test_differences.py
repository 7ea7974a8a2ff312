"""For any two events, the page's script gives the order and the interval that `order` gives."""

import json

import numpy as np
import pytest

import network
import unwarp
from support import needs
from support.ctf import Trace, packet
from support.report import in_one_browser
from unwarp.formats.find import open_traces
from unwarp.report.html import origins
from unwarp.rules import Rule
from unwarp.rules.clocks import Clocks
from unwarp.rules.occurrences import collect
from unwarp.rules.ordering import Ordering, verdicts_within
from unwarp.rules.pairs import Pairs

PAIRS = 600


def merged_hosts(folder, routes):
    paths, _ = network.write(folder, network.Scenario(routes, 2, 60), seed=1)
    unwarp.merge(*paths, match=network.RULE, output=folder / "merged")
    return [folder / "merged"]


def coarse(folder, names):
    """Two streams of a 32,768 Hz clock in each trace, with many events on one tick."""
    rng = np.random.default_rng(1)
    for name in names:
        trace = Trace(folder / name, clock="freq = 32768;")
        for stream in "ab":
            trace.stream(packet(np.sort(rng.integers(0, 300, 200)).tolist()), name=stream)
    return [folder / name for name in names]


JOBS = {
    "loops": lambda folder, _: merged_hosts(folder, network.mesh(4)),
    "chain": lambda folder, _: merged_hosts(folder, network.chain(4)),
    "cut": lambda _, stepped: [stepped / "merged"],
    "retimed": lambda folder, _: [unwarp.demo(folder).merged.output],
    "one coarse clock": lambda folder, _: coarse(folder, "x"),
    "unrelated clocks": lambda folder, _: coarse(folder, "xy"),
    "one counter, two offsets": lambda *_: [needs.shared("cases/offset-resampled")],
}


def answers(paths):
    """Return random pairs of rows, most of them near in time, and what `order` makes of them."""
    clocks, rng = Clocks.of(open_traces(paths)), np.random.default_rng(2)

    def keyless(batch, class_id, rows):
        return rows, np.zeros((len(rows), 0), np.uint64)

    every = {each: keyless for stream in clocks.streams for each in stream.catalog}
    events = collect(clocks, [(every, 0)])[0].events
    first = rng.integers(0, len(events), PAIRS)
    second = (first + rng.geometric(rng.choice([0.5, 0.01], PAIRS))) % len(events)
    rows = np.argsort(events["time_ns"])[rng.permuted([first, second], axis=0)]
    nothing = np.zeros(PAIRS, np.int64)
    pairs = Pairs(
        *(Rule(("a", "b"), ()), clocks, events[rows[0]], events[rows[1]], nothing, list),
        *(0, 0, events[:0], nothing, (), 0),
    )
    found = Ordering.of(pairs)
    verdicts = verdicts_within(pairs, found.least_ns, found.most_ns)
    estimates = np.where(pairs.related(), found.latencies_ns, 0)
    return rows.T.tolist(), np.array([verdicts, found.least_ns, found.most_ns, estimates]).T


@pytest.fixture(scope="session")
def pages(tmp_path_factory, stepped_job):
    found = {}
    for name, make in JOBS.items():
        paths = make(folder := tmp_path_factory.mktemp("job"), stepped_job)
        unwarp.check(*paths, html=folder / "page.html")
        found[name] = folder / "page.html", *answers(paths)
    return found


def in_page(tab, report, rows):
    tab.open(report)
    found = tab.value(f"{json.dumps(rows)}.map((ends) => unwarp.difference(view.events, ...ends))")
    names = "verdict", "least", "most", "estimate"
    return np.array([[int(each[name] or 0) for name in names] for each in found]), found


def test_they_agree_to_the_nanosecond(tab, pages):
    for name, (report, rows, expected) in pages.items():
        assert (in_page(tab, report, rows)[0] == expected).all(), name
    assert {0, 1, 2} == {verdict for *_, own in pages.values() for verdict in own[:, 0]}


@in_one_browser
def test_a_page_without_room_for_the_maps_claims_less_and_says_so(tab, tmp_path, monkeypatch):
    monkeypatch.setattr(origins, "_MOST_STEPS", 400)
    paths = merged_hosts(tmp_path, network.chain(4))
    unwarp.check(*paths, html=tmp_path / "page.html")
    rows, expected = answers(paths)

    own, found = in_page(tab, tmp_path / "page.html", rows)

    assert ((own[:, 1] <= expected[:, 1]) & (expected[:, 2] <= own[:, 2])).all()
    assert ((own[:, 0] == expected[:, 0]) | (own[:, 0] == 2)).all()
    differing = np.flatnonzero((own != expected).any(axis=1))
    assert len(differing)
    assert all(found[row]["mayNarrow"] for row in differing)
