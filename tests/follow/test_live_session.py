"""LTTng live sessions, through real daemons. babeltrace2 reads the relay's own files as referee."""

import json
import re
import select
import socket
import subprocess
import tempfile
import threading
from contextlib import contextmanager, suppress

import pytest

import unwarp
from record_session import private_lttng
from support.babeltrace import babeltrace_events
from support.command import dumped, run, unwarp_command
from support.needs import program
from support.relay import SAMPLES, Relay, build_driver, until
from unwarp.following.hosts import source_at
from unwarp.formats.ctf.follow.mirror import Mirror
from unwarp.formats.ctf.follow.viewer import Address
from unwarp.time import OPEN_LATE

RULE = "app:submit < dma_start < dma_done < app:complete by id"


@pytest.fixture(scope="module")
def lttng():
    program("lttng-sessiond")
    with private_lttng() as daemon:
        daemon.driver = build_driver(daemon.home)
        yield daemon


@pytest.fixture
def relay(lttng, tmp_path):
    relay = Relay(lttng, lttng.home / tmp_path.name)
    relay.start()
    yield relay
    relay.kill()


def submitted(lines):
    return sorted(line["fields"]["id"] for line in lines if line["name"] == "app:submit")


def drive(lttng, live, first, end):
    """Trace some transfers, and follow until the last is out."""
    lttng.run(lttng.driver, first, end)
    until(lambda: live.step(0.02) is None or end - 1 in submitted(live.lines))


def finish(live):
    until(lambda: live.step(0.02) is None or live.follower.is_done)


def test_a_device_joins_a_live_session(lttng, relay, tmp_path):
    live, offline, rows = tmp_path / "live", tmp_path / "offline", tmp_path / "device.csv"
    flags = ["--hz", "125e6", "--bits", "32", "--no-daemon", "--samples", SAMPLES, "--rule", RULE]
    follow = ["merge", relay.address(), "--device", "-", *flags, "--follow", "-o", live]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(unwarp_command(*follow), text=True, **pipes) as merge:
        try:
            assert "no-session" in merge.stderr.readline()
            with relay.session():
                driver = [lttng.driver, "0", "600"]
                device = subprocess.Popen(driver, stdout=subprocess.PIPE, **lttng.options)
                with device, rows.open("wb") as copy:
                    for row in device.stdout:
                        copy.write(row)
                        print(row.decode(), end="", file=merge.stdin, flush=True)
                merge.stdin.close()
                printed = [merge.stdout.readline() for _ in range(2461)]  # all, while it runs
            assert (merge.stdout.read(), merge.wait(60)) == ("", 0), merge.stderr.read()
            errors = merge.stderr.read()
        finally:
            merge.kill()

    assert "until its sources had ended" in errors
    lines = list(map(json.loads, printed))
    host = [line["time_ns"] for line in lines if line["name"].startswith("app:")]
    assert sorted(host) == [time_ns for time_ns, _ in babeltrace_events(relay.output)]
    prompt = [line["time_ns"] for line in lines if not line.get("late")]
    assert prompt == sorted(prompt)
    (metadata,) = relay.output.rglob("metadata")
    offset_ns = int(re.search(rb"offset = (\d+);", metadata.read_bytes())[1])
    placed = [line for line in lines if line["name"].startswith("dma")]
    assert len(placed) == 1200
    for line in placed:
        assert line["earliest_ns"] <= line["fields"]["truth"] + offset_ns <= line["latest_ns"]
    assert sorted(line["latest_ns"] - line["earliest_ns"] for line in placed)[600] < 20_000

    (stored,) = relay.output.glob("*/job*")
    run("merge", stored.rename(stored.with_name("job")), "--device", rows, *flags, "-o", offline)
    assert dumped(live) == dumped(offline)


def test_new_streams_and_new_events_come_out(lttng, relay, following):
    with relay.session(events="app:submit"):
        live = following(relay.address(), delay=0.2)
        drive(lttng, live, 0, 20)
        lttng.control("enable-event", "--userspace", "--channel=small", "app:complete")
        drive(lttng, live, 20, 40)
        assert not live.follower.is_done
    finish(live)

    assert submitted(live.lines) == list(range(40))
    times = [time_ns for time_ns, _ in babeltrace_events(relay.output)]
    assert sorted(line["time_ns"] for line in live.lines) == times
    assert len(times) == 60
    assert set(live.codes) <= {"late-event/live", "no-session/awaited"}


def test_each_process_with_buffers_of_its_own_is_a_trace_that_may_lack_its_end(
    lttng, relay, following
):
    with relay.session("pid"):
        live = following(relay.address(), delay=0.2)
        for first in (0, 10**6):
            driver = [lttng.driver, str(first), str(first + 10**5)]
            with subprocess.Popen(driver, stdout=subprocess.DEVNULL, **lttng.options) as process:
                try:
                    until(lambda n=first: live.step(0.02) is None or n in submitted(live.lines))
                finally:
                    process.kill()
    finish(live)
    assert len({line["trace"] for line in live.lines}) == 2
    assert "lost-packets/per-process" in live.codes


def test_a_session_that_ends_before_it_is_read_still_comes_out_whole(lttng, relay, tmp_path):
    with relay.session():
        lttng.run(lttng.driver, 0, 100)
        mirror = Mirror(relay.address(), Address.parse(relay.address()), tmp_path)
        lttng.run(lttng.driver, 100, 200)
    mirror.run()
    assert list(babeltrace_events(tmp_path)) == list(babeltrace_events(relay.output))


def test_idle_streams_pass_time_but_never_an_event_to_come(lttng, relay):
    passed, times = {}, []

    def read():
        news = source.read()
        for batch in filter(len, news.batches):
            stream = batch.streams[0]
            assert batch.events["time_ns"][0] >= passed.get((stream.trace_name, stream.name), 0)
            times.extend(batch.events["time_ns"].tolist())
        passed.update(news.passed_ns)
        return passed

    with relay.session(events="app:submit"):
        source = source_at(relay.address(), "job")
        for count in (10, 20):
            lttng.run(lttng.driver, count - 10, count)
            until(lambda count=count: read() and len(times) == count)
            until(lambda: min(read().values()) > max(times) + 200_000_000)
            assert max(passed.values()) < OPEN_LATE
        lttng.control("stop")
        until(lambda: not source.read().passed_ns)
    until(lambda: set(read().values()) == {OPEN_LATE} and source.has_ended(0))
    source.close()
    assert not source.path.exists()


def test_without_an_output_the_copy_gives_back_its_space(lttng, relay, following, monkeypatch):
    monkeypatch.setattr("unwarp.formats.ctf.follow.relayed.READ_BYTES", 4096)
    monkeypatch.setattr("unwarp.formats.ctf.follow.relayed._HEAD_BYTES", 4096)
    with relay.session():
        live = following(relay.address(), delay=0.2)
        for first in (0, 700):
            drive(lttng, live, first, first + 700)
    finish(live)
    assert submitted(live.lines) == list(range(1400))
    assert set(live.codes) <= {"late-event/live", "no-session/awaited"}
    files = [path.stat() for path in live.follower.job.hosts[0].path.rglob("small_*")]
    assert sum(512 * file.st_blocks for file in files) < sum(file.st_size for file in files)


def test_a_stop_takes_all_that_the_relay_has(lttng, relay, following):
    with relay.session():
        lttng.run(lttng.driver, 0, 200)
        lttng.control("stop")
        assert submitted(following(relay.address()).stop()) == list(range(200))


def test_a_relay_that_restarts_is_reported_and_its_new_session_followed(lttng, relay, following):
    with relay.session():
        live = following(relay.address(), delay=0.2)
        drive(lttng, live, 0, 20)
        relay.kill()
        until(lambda: live.step(0.02) is None or "lost-packets/relay-gone" in live.codes)
    relay.start()
    with relay.session():
        drive(lttng, live, 20, 40)
    finish(live)
    assert submitted(live.lines) == list(range(40))
    assert len({line["trace"] for line in live.lines}) == 2


def test_a_relay_that_stays_away_ends_the_session(relay):
    source = source_at(relay.address(), "job")
    assert not source.has_ended(0)
    relay.kill()
    until(lambda: source.has_ended(0))
    assert not source.has_ended(OPEN_LATE)
    assert [each.code for each in source.read().findings] == ["no-session", "lost-packets"]
    with pytest.raises(unwarp.UnwarpError, match="/job: sent no trace"):
        source.read(True)
    source.close()


@contextmanager
def serving(serve):
    """Yield a free port, each of whose connections a thread serves."""

    def accept():
        with suppress(OSError):
            while True:
                with server.accept()[0] as client, suppress(OSError):
                    serve(client)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=accept, daemon=True).start()
        yield server.getsockname()[1]
        server.shutdown(socket.SHUT_RDWR)


def test_a_connection_that_breaks_inside_a_packet_loses_and_repeats_nothing(
    lttng, relay, following
):
    cuts = []

    def forward(client):
        with socket.create_connection(("127.0.0.1", relay.port)) as far:
            while ready := select.select([client, far], [], [])[0]:
                if not (data := ready[0].recv(1 << 16)):
                    return
                if cuts and b"\xc1\x1f\xfc\xc1" in data:
                    client.sendall(data[: cuts.pop()])
                    return
                (far if ready[0] is client else client).sendall(data)

    with serving(forward) as port:
        with relay.session():
            live = following(relay.address(port=port), delay=0.2)
            drive(lttng, live, 0, 20)
            cuts.append(100)
            drive(lttng, live, 20, 40)
        finish(live)
    assert "lost-packets/relay-gone" in live.codes
    times = [time_ns for time_ns, _ in babeltrace_events(relay.output)]
    assert sorted(line["time_ns"] for line in live.lines) == times


def test_sessions_that_cannot_be_followed_are_named(lttng, relay, following):
    with relay.session(is_live=False):
        lttng.run(lttng.driver, 0, 1)
        with pytest.raises(unwarp.UnwarpError, match="is not a live session"):
            following(relay.address())
    with relay.session():
        drive(lttng, following(relay.address(), delay=0.1), 0, 1)
        with pytest.raises(unwarp.UnwarpError, match="has another viewer"):
            following(relay.address())
        mistyped = following(relay.address("jbo"))
        mistyped.step()
    (finding,) = mistyped.follower.findings
    assert finding.places[0].detail == f"It has host/{socket.gethostname()}/job."


def test_a_port_without_a_relay_is_refused(following, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(unwarp.UnwarpError, match="cannot reach the relay: connection refused"):
            following(f"net://127.0.0.1:{closed.getsockname()[1]}/host/a/b")
    with (
        serving(lambda client: client.recv(99) and client.sendall(b"Bad request\n" * 9)) as port,
        pytest.raises(unwarp.UnwarpError, match="not that of a relay's live port"),
    ):
        following(f"net://127.0.0.1:{port}/host/a/b")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("net://relay/host/board/job", ("relay", 5344, "board", "job")),
        ("NET4://relay:7/host/Board/my job#1/", ("relay", 7, "Board", "my job#1")),
        ("net6://[::1]:7/host/board/job", ("::1", 7, "board", "job")),
    ],
)
def test_addresses(text, parts):
    assert Address.parse(text) == parts


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("tcp://relay/host/a/b", "is not the address of an LTTng live session"),
        ("net:///host/a/b", "is not a host"),
        ("net://relay:5342:5343/host/a/b", "is not a host"),
        ("net://relay:99999/host/a/b", "is not a host"),
        ("net://a..b/host/a/b", "is not a host"),
        ("net://relay", "names no session"),
        ("net://relay/a/b", "names no session"),
    ],
)
def test_bad_addresses(text, cause):
    with pytest.raises(unwarp.UnwarpError, match=cause):
        Address.parse(text)


def test_what_cannot_follow_says_what_can(tmp_path):
    place, out = "net://relay/host/board/job", tmp_path / "out"
    for call in (
        lambda: unwarp.open(place),
        lambda: unwarp.check(place),
        lambda: unwarp.order(place, rule=RULE),
        lambda: unwarp.fix(place, output=out),
        lambda: unwarp.export(place, output=out, to="parquet"),
        lambda: unwarp.merge(place, output=out),
    ):
        with pytest.raises(unwarp.UnwarpError, match=f"{place}: .* `unwarp merge --follow`"):
            call()
