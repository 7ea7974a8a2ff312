"""The bounded-memory sort, against Python's own stable sort."""

import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.ctf import Trace, packet
from support.needs import shared
from support.rewrite import decoded
from unwarp.checks.survey import survey
from unwarp.formats.find import open_traces
from unwarp.model import Request
from unwarp.timeline.sorting import dips_in, sorted_batches


def disturbed(stream, seed, spread_ns, step_ns=1):
    """Yield a stream's batches with noise in their times, rounded so that many are equal."""
    random = np.random.default_rng(seed)
    for batch in stream.batches(Request(window_bytes=4096)):
        times = batch.events["time_ns"] + random.integers(0, spread_ns, len(batch))
        batch.events["time_ns"] = times // step_ns * step_ns
        yield batch


def events_per_packet(batches):
    counts = {}
    for batch in batches:
        counts |= {number: 0 for number in batch.packets["number"].tolist() if number not in counts}
        for number in batch.packets["number"][batch.events["packet"]].tolist():
            counts[number] += 1
    return counts


@pytest.fixture(scope="module", params=["lttng/field-types", "ctf/tc-ctf-sequence-empty"])
def stream(request):
    """One trace is packed to bytes, and the other has natural alignment."""
    (trace,) = open_traces([shared(request.param)])
    return max(trace.streams, key=lambda each: each.size_bytes)


@settings(max_examples=20)
@given(
    seed=st.integers(0, 100),
    spread_ns=st.sampled_from([1, 10**4, 10**6, 10**12]),
    step_ns=st.sampled_from([1, 10**5, 10**11]),
    memory_bytes=st.sampled_from([3000, 50_000, 1 << 24]),
    previewed=st.booleans(),
)
def test_the_sort_is_stable_and_loses_nothing(
    stream, seed, spread_ns, step_ns, memory_bytes, previewed
):
    def batches():
        return disturbed(stream, seed, spread_ns, step_ns)

    dips = dips_in(batches()) if previewed else None

    result = list(sorted_batches(batches(), None, dips, memory_bytes))

    assert repr(decoded(result)) == repr(sorted(decoded(batches()), key=lambda event: event[0]))
    assert events_per_packet(result) == events_per_packet(batches())


@pytest.fixture(scope="module")
def long_stream():
    (trace,) = open_traces([shared("ctf/tc-hello-lost")])
    return max(trace.streams, key=lambda each: each.size_bytes)


def test_local_disorder_needs_no_file(long_stream, tmp_path):
    batches, preview = (disturbed(long_stream, 1, 10**4) for _ in range(2))

    result = list(sorted_batches(batches, tmp_path / "no such folder", dips_in(preview), 1 << 18))

    times = np.concatenate([batch.events["time_ns"] for batch in result])
    expected = np.concatenate([b.events["time_ns"] for b in disturbed(long_stream, 1, 10**4)])
    assert times.tolist() == sorted(expected.tolist()) != expected.tolist()


def test_many_runs_are_merged_with_few_files_open(long_stream, tmp_path):
    def open_files():
        return len(os.listdir("/proc/self/fd"))  # noqa: PTH208

    before, most, offsets = open_files(), 0, []

    for batch in sorted_batches(disturbed(long_stream, 1, 10**12), tmp_path, None, 1 << 16):
        most = max(most, open_files())
        offsets += batch.events["offset"].tolist()

    events = np.concatenate([batch.events for batch in disturbed(long_stream, 1, 10**12)])
    assert offsets == events["offset"][np.argsort(events["time_ns"], kind="stable")].tolist()
    assert before < most < before + 50
    assert open_files() == before
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("seed", range(8))
def test_the_dips_of_a_survey_in_parts_sort_the_whole_stream(tmp_path, seed):
    random, times = np.random.default_rng(seed), np.arange(1000, 13_000) * 10
    times[random.integers(0, 12, 2) * 1000] -= random.integers(20, 9000, 2)  # where parts join
    times[random.integers(0, len(times), 2)] -= random.integers(20, 9000, 2)
    Trace(tmp_path).stream(*map(packet, times.reshape(-1, 1000).tolist()))
    (stream,) = open_traces([tmp_path])[0].streams
    found, *rest = map(survey, stream.split(1))
    for each in rest:
        found.join(each)

    result = sorted_batches(stream.batches(Request(window_bytes=4096)), None, found.dips)

    assert len(rest) == 11
    assert len(found.dips) <= 4
    assert np.concatenate([b.events["ticks"] for b in result]).tolist() == sorted(times)
