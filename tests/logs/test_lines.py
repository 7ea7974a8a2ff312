"""Each kind of log, and the ways in which people save them."""

import json
import logging
import subprocess
from datetime import UTC, datetime

import pytest

import unwarp
from support.logs import events, ids_of, journal_entry, moment, shifted
from support.needs import program
from unwarp import UnwarpError
from unwarp.formats import stating
from unwarp.formats.find import claimant, open_traces
from unwarp.model import Request

S = 10**9
T = int(datetime(2024, 5, 22, 17, 15, 22, tzinfo=UTC).timestamp()) * S

#: A line, its time, name and fields, and what its stamp becomes an hour and 1.5 ms later.
LINES = [
    (
        "2024-05-22T19:15:22.000000123+02:00 INFO send id=1",
        (T + 123, "send", {"level": "INFO", "message": "send id=1"}),
        "2024-05-22T20:15:22.001500123+02:00",
    ),
    (
        "[2024-05-22 17:15:22.250] [net] [info] send id=1",
        (T + S // 4, "send", {"source": "[net]", "level": "info", "message": "send id=1"}),
        "[2024-05-22 18:15:22.251]",
    ),
    (
        'time="2024-05-22T17:15:22Z" level=info msg="send it" id=1',
        (T, "send", {"message": 'level=info msg="send it" id=1'}),
        '"2024-05-22T18:15:22Z"',
    ),
    (
        "May 22 17:15:22 box sshd[41]: Accepted key",
        (T, "Accepted", {"host": "box", "source": "sshd", "pid": 41, "message": "Accepted key"}),
        "May 22 18:15:22 box",
    ),
    (
        '<13>1 2024-05-22T17:15:22.500Z box app - ID7 [a b="]"] send',
        (
            *(T + S // 2, "send"),
            {"priority": 13, "host": "box", "source": "app", "msgid": "ID7"}
            | {"data": '[a b="]"]', "message": "send"},
        ),
        "2024-05-22T18:15:22.501Z",
    ),
    (
        "W0522 17:15:22.000007    12 a.cc:5] send",
        (T + 7000, "send", {"level": "W", "thread": 12, "source": "a.cc:5", "message": "send"}),
        "W0522 18:15:22.001507 ",
    ),
    (
        "[    1.500000] eth0: link up",
        (3 * S // 2, "eth0", {"message": "eth0: link up"}),
        "[ 3601.501500]",
    ),
    (
        "\x1b[1;32muart:~$ \x1b[m[00:01:02.003,004] \x1b[1;31m<err> bt: lost it\x1b[0m",
        (62_003_004_000, "lost", {"level": "err", "source": "bt", "message": "lost it"}),
        "[01:01:02.004,504]",
    ),
    (
        "\x1b[0;32mI (312) wifi: connected, channel=6\x1b[0m",
        (
            312_000_000,
            "connected",
            {"level": "I", "source": "wifi", "message": "connected, channel=6"},
        ),
        "I (3600313) wifi",
    ),
    (
        " (000.250000)  can0  1A0   [2]  01 FF",
        (S // 4, "1A0", {"interface": "can0", "data": "01 FF", "id": "1A0"}),
        " (3600.251500) ",
    ),
]


@pytest.fixture
def log(tmp_path):
    def write(*lines, ending="\n"):
        (path := tmp_path / "app.log").write_bytes("".join(x + ending for x in lines).encode())
        return path

    return write


def numbered(count, step_ns=1_234_000):
    stamps = (moment(T + n * step_ns).isoformat(timespec="microseconds") for n in range(count))
    return [f"{stamp} INFO send id={n}" for n, stamp in enumerate(stamps)]


@pytest.mark.parametrize(("line", "event", "later"), LINES, ids=lambda each: str(each)[:24])
def test_each_kind_is_read_and_keeps_its_form(log, line, event, later):
    with stating(year="2024"):
        assert events(log(line)) == [event]
        assert later in shifted(log(line), 3600 * S + 1_500_000).read_text()
        assert events(log(line).with_name("shifted"))[0][1:] == event[1:]


@pytest.mark.parametrize(
    "form",
    [
        "%(asctime)s %(levelname)s %(name)s: %(message)s",
        "%(asctime)s - %(name)s - %(levelname)s - %(message)s",
        "%(asctime)s [%(levelname)s] %(message)s",
        "%(asctime)s %(levelname)s:%(name)s:%(message)s",
        "[%(asctime)s] %(levelname)-8s [%(threadName)s] %(message)s",
        "%(levelname)s %(asctime)s %(message)s",
        "%(asctime)s | %(levelname)-8s | %(name)s:%(funcName)s:%(lineno)d - %(message)s",
    ],
)
def test_what_logging_writes_has_its_times_names_and_tracebacks(tmp_path, form):
    handler, records = logging.FileHandler(tmp_path / "app.log"), []
    handler.setFormatter(logging.Formatter(form))
    handler.formatter.converter = lambda seconds: datetime.fromtimestamp(seconds, UTC).timetuple()
    logger = logging.Logger("app.web")
    logger.addHandler(handler)
    logger.addFilter(lambda record: records.append(record) or True)
    logger.info("send id=1")
    logger.error("failed id=2", exc_info=ValueError("no\n\nway"))
    logger.warning("retry: id=3")
    handler.close()

    found = events(tmp_path / "app.log")

    assert [(ns // S, ns % S // 10**6) for ns, *_ in found] == [
        (int(each.created), int(each.msecs)) for each in records
    ]
    assert [(name, fields["level"]) for _, name, fields in found][:2] == [
        ("send", "INFO"),
        ("failed", "ERROR"),
    ]
    assert found[1][2]["message"].endswith("failed id=2\nValueError: no\n\nway")
    assert unwarp.check(tmp_path / "app.log").ok


def test_what_logger_and_dmesg_print_is_read(log):
    def printed(*command):
        done = subprocess.run(command, check=True, capture_output=True, text=True)
        return events(log(*(done.stdout + done.stderr).splitlines()))

    quiet = (program("logger"), "--no-act", "-s", "--socket-errors=off", "-u", log(), "-t", "app")
    for flag in ("--rfc3164", "--rfc5424"):
        ((_, name, fields),) = printed(*quiet, flag, "--id=7", "send id=1")
        assert (name, fields["source"], fields["pid"]) == ("send", "app", 7)
    for flag in ("-r", "-x", "-d", "--color=always"):
        found = printed(program("dmesg"), flag, "-F", log("<4>[   12.250000] eth0: link up"))
        assert [each[:2] for each in found] == [(12_250_000_000, "eth0")]


SAVED = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "LF CR": lambda text: text.replace("\n", "\n\r").encode(),
    "a mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "colours": lambda text: text.replace("INFO", "\x1b[1;32mINFO\x1b[0m").encode(),
    "blank lines": lambda text: text.replace("\n", "\n \n").encode(),
    "a title": lambda text: f"$ cat app.log\n{text}".encode(),
    "no last ending": lambda text: text[:-1].encode(),
    "stray zeros": lambda text: text.replace("\n", "\n\0", 1).encode() + bytes(50),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_however_it_is_saved_it_reads_the_same_and_only_its_times_change(log, save):
    path = log(*numbered(9))
    text, clean = path.read_text(), events(path)
    path.write_bytes(save(text))

    assert (events(path), unwarp.check(path).ok) == (clean, True)
    assert shifted(path, 3600 * S).read_bytes() == save(text.replace("T17", "T18"))


def test_bad_bytes_and_long_tracebacks_survive_in_any_window(log):
    path = log(*numbered(300))
    data = path.read_bytes().replace(b"id=7\n", b"id=7 \xff\xfe\n" + b"  at f()\n" * 500)
    path.write_bytes(data)
    ((stream,),) = (trace.streams for trace in open_traces([path]))

    def offsets(size):
        batches = stream.batches(Request(window_bytes=size))
        return [at for batch in batches for at in batch.events["offset"].tolist()]

    assert offsets(100) == offsets(1 << 20) == [data.index(x[:26].encode()) for x in numbered(300)]
    assert events(path)[7][2]["message"].count("at f()") == 500
    assert shifted(path, 3600 * S).read_bytes() == data.replace(b"T17", b"T18")


@pytest.mark.parametrize("kept", [*range(1, 48, 3), -1])
def test_a_line_that_is_cut_is_never_read(log, kept):
    *whole, last = numbered(50)
    path = log("\n".join([*whole, last[:kept]]), ending="")

    report = unwarp.check(path)

    assert (report.events, [each.id for each in report.findings]) == (49, ["truncated/log-line"])


def test_a_line_whose_time_cannot_be_read_is_reported_and_a_traceback_is_harmless(log):
    lines = numbered(3)

    assert ids_of(log(lines[0], "  at f()", lines[2])) == ["skipped-lines/untimed"]
    for damaged in (lines[1].replace("-05-", "-15-"), lines[1].replace("-05-", "-5-")):
        assert ids_of(log(lines[0], damaged, lines[2])) == ["skipped-lines/unread-time"]


def test_zeros_from_a_crash_are_reported_and_the_next_line_is_read(log):
    first, second = numbered(2)
    report = unwarp.check(log(first, "\0" * 99 + second))

    assert (report.events, [each.id for each in report.findings]) == (2, ["corrupt/log-noise"])


def test_threads_may_be_a_little_late_but_no_more(log):
    for step_ns, expected in ((S // 20, "backward-step/threads"), (S, "backward-step/displaced")):
        lines = numbered(40, step_ns)
        lines[20:22] = lines[21], lines[20]
        assert ids_of(log(*lines)) == [expected]


def test_fix_sorts_lines_with_those_that_follow_them(log, tmp_path):
    records = [f"{line}\n  at f({n})" for n, line in enumerate(numbered(40, S))]
    path = log("title", *records[:-3], records[-1], records[-3], records[-2], ending="\r\n")

    unwarp.fix(path, output=tmp_path / "out")

    assert (tmp_path / "out").read_bytes() == log("title", *records, ending="\r\n").read_bytes()


def test_milliseconds_that_wrap_are_mended_exactly(log, tmp_path):
    true_ms = [2**32 - 50_000 + 997 * n + n * n % 89 for n in range(100)]
    path = log(*(f"I ({ms % 2**32}) app: tick" for ms in true_ms))

    assert ids_of(path) == ["missed-wrap/wrap"]
    assert not unwarp.fix(path, output=tmp_path / "out", counter="32@1000").guesses
    assert [each[0] // 10**6 for each in events(tmp_path / "out")] == true_ms


def test_a_restart_is_never_harmless_but_the_second_core_is(log):
    for last_ms in (60, 60_000):
        boot = [f"I ({10 + n * last_ms // 20}) app: tick" for n in range(20)]
        assert {each.code for each in unwarp.check(log(*boot, *boot)).findings} == {"clock-step"}
    core = "I (0) cpu_start: Starting scheduler on APP CPU."
    assert ids_of(log(*boot[:9], core, *boot[9:])) == ["skipped-lines/untimed"]


def test_an_esp_stamp_stands_for_a_tick_of_its_scheduler(log):
    for step_ms, tick_ms in ((30, 10), (7, 1)):
        lines = [f"I ({ms}) app: tick" for ms in (29, 31, 64, *range(313, 900, step_ms))]
        assert open_traces([log(*lines)])[0].streams[0].clock.tick_ns == tick_ms * 10**6


def test_dropped_messages_are_counted(log):
    line = "[00:00:01.000,000] <inf> app: tick"

    assert unwarp.check(log(line, "--- 12 messages dropped ---", line)).discarded_events == 12


def test_differences_are_not_taken_for_times(log):
    with pytest.raises(UnwarpError, match="candump -td"):
        events(log(*(f" (000.00{n * 7919 % 9000:04})  can0  123   [0]" for n in range(30))))


def test_a_night_of_daylight_saving_asks_for_the_zone(log):
    spring = [f"2024-03-31 {t},000 INFO tick" for t in ("01:59:58", "01:59:59", "03:00:01")]

    assert ids_of(log(*spring)) == ["unclear-date/daylight-saving"]
    assert ids_of(log(*(line.replace("03-31", "07-31") for line in spring))) == []
    with stating(zone="Europe/Berlin"):
        report = unwarp.check(log(*spring))
    assert (report.findings, report.last_ns - report.first_ns) == ([], 3 * S)


def test_a_pattern_names_the_time_the_event_and_typed_fields(log):
    path = log("t=1.5 (a) tx #7 0x1f", "noise", "t=2.25 (b) rx")
    line = r"t=(?<time>[\d.]+) \((a|b)\) (?P<event>\w+)( #(?P<id>\d+) (?P<mask>\w+))?$"

    with stating(line=line):
        assert events(path) == [
            (3 * S // 2, "tx", {"id": 7, "mask": "0x1f"}),
            (9 * S // 4, "rx", {}),
        ]


def test_whole_numbers_need_a_unit_unless_they_are_dates(log):
    with stating(line=r"^(?P<time>\d+) "):
        assert events(log(f"{T // 10**6} tx id=1")) == [(T, "tx", {"message": "tx id=1"})]
        with pytest.raises(UnwarpError, match="--time-unit"):
            events(log("1500 tx"))
        with stating(time_unit="us"):
            assert events(log("1500 tx"))[0][0] == 1_500_000


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (r"(?P<when>\d+)", "group called time"),
        (r"(?P<time>\d+", "--line"),
        ("(?=a)", "look-around"),
    ],
)
def test_a_bad_pattern_is_refused(line, words):
    with pytest.raises(UnwarpError, match=words), stating(line=line):
        pass


def test_a_pattern_that_fits_nothing_is_named(log):
    with pytest.raises(UnwarpError, match="--line fits"), stating(line=r"@(?P<time>\d+)"):
        events(log("no time here"))


def test_names_that_are_values_do_not_grow_without_end(log, monkeypatch):
    monkeypatch.setattr("unwarp.limits.LOG_NAMES", 3)
    path = log(*(f"2024-05-22T17:15:22Z {word} up" for word in ("ab1234", "a", "b", "c", "a")))

    assert [each[1] for each in events(path)] == ["line", "a", "b", "line", "a"]
    assert ids_of(path) == ["skipped-lines/many-names"]


def test_other_text_is_left_to_its_own_format(log):
    dump = [
        f"[   10.00000{n}]   <idle>-0  [000] d..2  9.00000{n}: cpu_idle: state=1" for n in range(9)
    ]
    table = ["time,value", *(f"2024-05-22 17:15:2{n},12{n}" for n in range(9))]
    prose = ["Notes", "on", "logs:", *numbered(1), "That", "is one."]

    assert claimant(log(*dump)).name == "ftrace"
    for lines in (table, [row + ",a" for row in table[1:]], prose):
        assert getattr(claimant(log(*lines)), "name", None) != "log"


def test_the_journal_gives_its_fields_and_both_wall_stamps_move(log):
    coloured = list(b"\x1b[1mrecv\x1b[0m id=2")
    entries = [
        journal_entry(T, 5 * S, "send", REQUEST_ID="7"),
        journal_entry(T + S, 6 * S, coloured),
    ]
    path = log(*map(json.dumps, entries))

    (_, _, first), (time_ns, name, second) = events(path)
    later = json.loads(shifted(path, 2000).read_text().splitlines()[0])

    assert (first["REQUEST_ID"], "REQUEST_ID" in second) == (7, False)
    assert (time_ns, name, second["MESSAGE"]) == (T + S, "recv", "recv id=2")
    assert later == journal_entry(T + 2000, 5 * S, "send", REQUEST_ID="7")


def test_the_journal_shows_a_step_of_its_wall_clock_but_not_across_boots(log):
    def report(boot):
        entries = [journal_entry(T, S, "a"), journal_entry(T + 9 * S, 2 * S, "b", boot)]
        return [(f.id, f.worst_ns) for f in unwarp.check(log(*map(json.dumps, entries))).findings]

    assert (report("a"), report("b")) == ([("clock-step/journal", 8 * S)], [])
