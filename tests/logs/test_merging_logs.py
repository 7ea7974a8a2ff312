"""Two hosts' logs are merged on a known truth, and come back with only their times changed."""

import json
import random
import re
from zoneinfo import ZoneInfo

import pytest

import unwarp
from support.logs import ids_of, journal_entry, moment
from unwarp import UnwarpError
from unwarp.formats import stating
from unwarp.formats.find import open_traces

S = 10**9
T = 1_735_689_580 * S  # 20 s before 2025
RULES = ["request < got by id", "reply < done by id"]
BERLIN = ZoneInfo("Europe/Berlin")


def iso(ns, text, host=None):
    return f"{moment(ns).isoformat(timespec='microseconds')} {host or 'INFO'} app[1]: {text}\n"


def python(ns, text):
    return f"{moment(ns, BERLIN):%F %T},{ns // 10**6 % 1000:03} INFO {text}\n  at f()\n"


def zephyr(ns, text):
    stamp = f"{moment(ns - T + 9 * S):%T.%f}"
    return f"[{stamp[:-3]},{stamp[-3:]}] <inf> a: {text}\r\n"


FORMS = {
    "iso": iso,
    "python": python,
    "zephyr": zephyr,
    "glog": lambda ns, text: f"I{moment(ns):%m%d %T.%f} 12 a.cc:5] {text}\n",
    "syslog": lambda ns, text: f"{moment(ns):%b %e %T} box app[3]: {text}\n",
    "time of day": lambda ns, text: f"{moment(ns):%T.%f} INFO {text}\n",
    "esp-idf": lambda ns, text: f"I ({(ns - T) // 10**7 * 10 + 9313}) app: {text}\n",
    "journal": lambda ns, text: json.dumps(journal_entry(ns, ns - T + 9 * S, text)) + "\n",
}


def conversation():
    """Return each side's true times and messages."""
    draw, now, client, server = random.Random(3), T, [], []
    for number in range(120):
        got = (now := now + draw.randrange(S // 20, S // 2)) + draw.randrange(10**5, 10**6)
        reply = got + draw.randrange(10**5, 10**6)
        client += [(now, f"request id={number}")]
        server += [(got, f"got id={number}"), (reply, f"reply id={number}")]
        client += [(reply + draw.randrange(10**5, 10**6), f"done id={number}")]
    return client, server


CLIENT, SERVER = conversation()


def skewed(ns):
    return ns - 3 * S + (ns - T) // 20_000


def written(folder, first, second):
    (folder / "a.log").write_text("".join(first(*each) for each in CLIENT))
    (folder / "b.log").write_text("".join(second(skewed(ns), text) for ns, text in SERVER))
    return folder / "a.log", folder / "b.log"


def assert_true(events, widest_ns):
    for event, (true_ns, _) in zip(events, SERVER, strict=True):
        assert event.earliest_ns <= true_ns <= event.latest_ns < event.earliest_ns + widest_ns


@pytest.mark.parametrize("name", FORMS)
def test_a_log_is_placed_within_its_bounds_and_keeps_its_text(tmp_path, name):
    first, second = written(tmp_path, iso, FORMS[name])

    result = unwarp.merge(first, second, match=RULES, output=tmp_path / "out")

    assert not [each for each in result.findings if each.verdict.is_bad]
    assert_true(unwarp.open(tmp_path / "out/b.log"), {"syslog": 2 * S}.get(name, S // 25))
    assert (tmp_path / "out/a.log").read_bytes() == first.read_bytes()
    old, new = (
        re.sub(rb"Dec|Jan|[\d ]", b"", p.read_bytes()) for p in (second, tmp_path / "out/b.log")
    )
    assert new == old


def test_the_hosts_of_one_syslog_are_clocks_of_their_own_unless_one_was_renamed(tmp_path):
    lines = [(ns, iso(ns, text, "alpha")) for ns, text in CLIENT]
    lines += [(ns, iso(skewed(ns), text, "beta")) for ns, text in SERVER]
    (path := tmp_path / "all.log").write_text("".join(line for _, line in sorted(lines)))

    assert ids_of(path) == []
    unwarp.merge(path, match=RULES, output=tmp_path / "out")

    assert_true(unwarp.open(tmp_path / "out").select("got", "reply"), S // 200)
    path.write_text("".join(line for _, line in lines))
    assert len(open_traces([path])[0].streams) == 1


def test_a_zone_or_a_year_is_asked_for_if_dates_would_be_false(tmp_path):
    for form, flag in ((python, "--zone"), (FORMS["glog"], "--year")):
        paths = written(tmp_path, form, iso)
        assert "unclear-date/beside-another" in ids_of(*paths)
        with pytest.raises(UnwarpError, match=flag):
            unwarp.merge(*paths, match=RULES, output=tmp_path / "out")
        with pytest.raises(UnwarpError, match=flag):
            unwarp.merge(paths[0], unwarp.Host(paths[1], same_clock=True), output=tmp_path / "out")


def test_with_a_zone_a_log_keeps_its_local_time_and_opens_again_without_it(tmp_path):
    paths = written(tmp_path, iso, python)

    with stating(zone="Europe/Berlin"):
        unwarp.merge(*paths, match=RULES, output=tmp_path / "out")

    assert (tmp_path / "out/b.log").read_text().startswith("2025-01-01 00:59:40,")
    assert_true(unwarp.open(tmp_path / "out/b.log"), S // 100)


def test_a_log_that_was_read_by_a_pattern_opens_again_without_it(tmp_path):
    paths = written(tmp_path, iso, lambda ns, text: f"{text} @{(ns - T) // 1000 + 10**7}\n")

    with stating(line=r"^(?P<event>\w+) id=(?P<id>\d+) @(?P<time>\d+)", time_unit="us"):
        unwarp.merge(*paths, match=RULES, output=tmp_path / "out")

    assert_true(unwarp.open(tmp_path / "out/b.log"), S // 200)


def test_two_logs_without_a_zone_merge_as_they_stand(tmp_path):
    result = unwarp.merge(*written(tmp_path, python, python), match=RULES, output=tmp_path / "out")

    assert not [each for each in result.findings if each.verdict.is_bad]
