import itertools

import pytest

import unwarp
from support.babeltrace import babeltrace_events
from support.command import dumped
from support.recorder import COMPILERS, codes, compile_library, link, play

THREADS, LETTERS = 8, "abcdefghijklmnopqrstuvwxyz"
SETTINGS = list(itertools.product(["discard", "overwrite"], ["plain", "fallback"]))


@pytest.fixture(scope="module", params=[*COMPILERS, "thread-sanitizer"])
def stress(request, build, tmp_path_factory):
    if request.param in COMPILERS:
        return build("stress.c", request.param), 8000 if request.param == "cc" else 3000
    flags = ["-O1", "-g", "-fsanitize=thread"]
    return link("stress.c", compile_library(tmp_path_factory.mktemp("tsan"), *flags), *flags), 3000


def expected_fields(writer, number):
    check = ((writer << 32 | number) * 0x9E3779B97F4A7C15) % 2**64
    if number % 8 != 3:
        return {"writer": writer, "number": number, "check": check}
    data = list(check.to_bytes(8, "little")[: number % 9])
    text = {"note": LETTERS[number % 27 :], "_data_length": len(data), "data": data}
    return {"writer": writer, "number": number, **text}


@pytest.mark.parametrize(("mode", "clock"), SETTINGS)
def test_every_event_is_read_whole_or_counted_as_lost(stress, out, mode, clock):
    program, count = stress

    done = play(program, out, mode, clock, count)

    assert "ThreadSanitizer" not in done.stderr
    emitted, lost, signals = map(int, done.stdout.split())
    assert signals > 0
    assert lost > 0
    assert emitted == THREADS * count + signals
    events = dumped(out)
    assert len(events) + lost == emitted
    assert unwarp.check(out).discarded_events == lost
    assert codes(out) == {"lost-events"}
    assert [time for time, _ in babeltrace_events(out)] == [event["time_ns"] for event in events]
    keys = [(event["fields"]["writer"], event["fields"]["number"]) for event in events]
    assert len(set(keys)) == len(keys) > 20
    assert [event["fields"] for event in events] == [expected_fields(*key) for key in keys]
    for writer in range(THREADS):
        numbers = [number for who, number in keys if who == writer and number % 8 != 5]
        assert numbers == sorted(numbers)
    timed = [event for event in events if event["name"] == "timed"]
    assert len({event["time_ns"] - (event["fields"]["check"] >> 24) for event in timed}) == 1
