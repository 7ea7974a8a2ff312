import json
import pickle
from collections import Counter

import pytest

import unwarp
from support.command import dumped, run
from support.ktrace import HEADERS, T0, Kernel, offsets_of, printed, read, saved
from support.needs import shared, shared_names
from unwarp.formats.find import open_traces
from unwarp.formats.ktrace import trace as ktrace
from unwarp.model import Request

EVERY_KERNEL = pytest.mark.parametrize(
    "kernel",
    [
        pytest.param(Kernel(name, order), id=f"{name}-{order}")
        for name in HEADERS
        for order in ("little", "big")
    ],
)


def environment_of(kernel):
    version = {} if kernel.version is None else {"header_version": kernel.version}
    sizes = {"word_bits": 8 * kernel.word, "header_bytes": kernel.header_bytes}
    return {"system": kernel.system, "byte_order": kernel.order, **sizes, **version}


@EVERY_KERNEL
def test_every_layout_is_detected_and_decoded(tmp_path, kernel):
    path = saved(tmp_path, kernel.session())

    events = [json.loads(line) for line in printed(path)][-7:]

    assert open_traces([path])[0].environment == environment_of(kernel)
    assert [event["time_ns"] - T0 for event in events] == [ms * 10**6 for ms in range(1, 8)]
    context = {"pid": 693, "comm": "cat"} | ({"tid": 1} if "tid" in kernel.members else {})
    context |= {"cpu_id": 3} if {"cpu", "flags"} & set(kernel.members) else {}
    assert all(event["context"] == context for event in events)
    assert [line.partition(" cat      ")[2] for line in printed(path, "text")][-7:] == [
        "CALL  open(0x8048000,2)",
        'NAMI  "/etc/motd"',
        "RET   open -1 errno 2 No such file or directory (ENOENT)",
        "CALL  read(3,0xbfbfe90c,0x40)",
        'GIO   fd 3 read 13 bytes "hello, world\\n"',
        "RET   read 13/0xd",
        "PSIG  SIGINT caught handler=0x8049000 mask=0x4000 code=0x7",
    ]
    assert events[3]["fields"]["arguments"] == [3, 0xBFBFE90C, 64]
    assert not read(path).findings


@EVERY_KERNEL
def test_every_layout_is_detected_when_the_start_is_destroyed(tmp_path, kernel):
    records = kernel.session(4)
    offsets = offsets_of(records)
    path = saved(tmp_path, [b"\xa5" * offsets[3], *records[3:]])

    assert open_traces([path])[0].environment == environment_of(kernel)
    assert read(path).offsets == offsets[3:-1]


@pytest.mark.parametrize("name", shared_names("ktrace/*.ktrace"))
def test_real_files_agree_with_an_independent_reader(name):
    path = shared(name)
    expected = json.loads(shared("ktrace/expected.json").read_text())[path.name]

    events = [json.loads(line) for line in printed(path)]

    times, found = [event["time_ns"] for event in events], open_traces([path])[0].environment
    assert found["system"] == expected["os"]
    for key in ("word_bits", "byte_order", "header_bytes", "header_version"):
        assert found.get(key) == expected[key]
    assert Counter(event["name"] for event in events) == expected["by_type"]
    assert (times[0], times[-1]) == (expected["first_ns"], expected["last_ns"])
    assert sum(times) % 2**64 == expected["ts_sum_mod_2_64"]
    findings = {finding.code: finding for finding in read(path).findings}
    if expected["backward_steps"]:
        step = findings.pop("backward-step")
        assert (step.verdict, step.count) == ("benign", expected["backward_steps"])
        assert step.worst_ns == expected["largest_backward_ns"]
    if expected["trailing_bytes"]:
        (place,) = findings.pop("truncated").places
        assert place.offset == path.stat().st_size - expected["trailing_bytes"]
    assert not findings
    if expected["os"] != "darwin":
        assert all(event["fields"]["name"] for event in events if "number" in event["fields"])


def test_freebsd_may_change_its_header_version_within_a_file(tmp_path):
    old, new = Kernel("freebsd-v0-64"), Kernel("freebsd-v1-64")
    path = saved(tmp_path, [old.call(20, [], 1000), new.ret(20, 7, 2001), old.call(1, [0], 3000)])

    result = read(path)

    assert (result.times, result.findings) == ([1000, 2001, 3000], [])


def test_a_machine_without_a_calendar_is_read(tmp_path):
    kernel, boot = Kernel("netbsd-v2-arm"), 12 * 10**9 - T0
    path = saved(tmp_path, [kernel.call(20, [], boot + 5), kernel.ret(20, 7, boot + 9)])

    assert read(path).times == [boot + 5, boot + 9]


def test_calls_get_no_name_while_several_systems_fit(tmp_path):
    kernel = Kernel("netbsd-v0-32")  # early OpenBSD's calls look the same
    path = saved(tmp_path, [kernel.call(8, [1], 1000), kernel.call(8, [2], 2000)])

    assert open_traces([path])[0].environment["system"] == "undecided"
    assert printed(path, "text")[0].endswith("CALL  [8](1)")
    with unwarp.ktrace_layout("OpenBSD, 32-bit"):
        assert printed(path, "text")[0].endswith("CALL  __tfork(1)")
    assert dumped(path, "--ktrace-layout", "netbsd,32,little,v0")[0]["fields"]["name"] == "ocreat"


@pytest.mark.parametrize(
    ("words", "message"),
    [("netbsd,big", 'no ktrace record in the layout "netbsd,big"'), ("plan9", "a word size")],
)
def test_a_wrong_override_is_refused(tmp_path, words, message):
    path = saved(tmp_path, Kernel().session())

    assert message in run("dump", path, "--ktrace-layout", words, status=2).stderr


def test_other_data_is_not_taken_for_ktrace():
    files = [path for path in shared().rglob("*") if path.is_file() and path.suffix != ".ktrace"]

    assert not [path for path in files[::25] if ktrace.recognises(path.read_bytes()[: 64 << 10])]


def test_a_stream_can_be_sent_to_another_process_and_read_without_fields(tmp_path):
    (stream,) = ktrace.open_trace(saved(tmp_path, Kernel().session())).streams

    (batch,) = pickle.loads(pickle.dumps(stream)).batches(Request(fields=False))

    assert [batch.catalog[id].name for id in batch.events["class_id"][:2]] == ["SYSCALL", "NAMEI"]
    assert batch.packets["end_bit"][0] == 0
