# ruff: noqa: E501 - a row for each payload
import json

import pytest

from support.ktrace import Kernel, printed, saved

NET, FREE, OPEN = Kernel("netbsd-v2-64"), Kernel("freebsd-v1-64"), Kernel("openbsd-64-24", "big")
LATER = 10**9


def decoded(tmp_path, kernel, *records):
    """Return (name, fields, text) of records that follow an ordinary session."""
    path = saved(tmp_path, [*kernel.session(2), *records])
    events = [json.loads(line) for line in printed(path)][-len(records) :]
    lines = [line.partition(" cat      ")[2] for line in printed(path, "text")][-len(records) :]
    return [(it["name"], it["fields"], line) for it, line in zip(events, lines, strict=True)]


@pytest.mark.parametrize(
    ("kernel", "kind", "payload", "name", "fields", "text"),
    [
        (NET, 6, NET.pack("ii", 1, 1), "CSW", {"out": 1, "user": 1}, "CSW   stop user"),
        (FREE, 6, FREE.pack("ii8s", 0, 0, b"select"), "CSW", {"message": "select"}, 'CSW   resume kernel "select"'),
        (NET, 8, NET.pack("20s2s", b"malloc", b"\0\1"), "USER", {"id": "malloc", "size": 2}, 'USER  "malloc" 2 bytes "\\0\\^A"'),
        (NET, 10, b"-l", "EXEC_ARG", {"text": "-l"}, 'ARG   "-l"'),
        (NET, 14, NET.pack("ii", 1, 24), "MIB", {"numbers": [1, 24]}, "MIB   1.24"),
        (NET, 15, NET.pack("ii", 2, 1), "EXEC_FD", {"fd": 2, "type": 1}, "FD    2 type 1"),
        (NET, 3, b"/bin/sh\0", "NAMEI", {"path": "/bin/sh"}, 'NAMI  "/bin/sh"'),
        (NET, 23, b"ab", "UNKNOWN", {"type": 23, "size": 2}, 'UNKNOWN(23)  2 bytes "ab"'),
        (NET, 999, b"", "UNKNOWN", {"type": 999}, 'UNKNOWN(999)  0 bytes ""'),
        (NET, 4, b"ab", "UNKNOWN", {"type": 4}, 'UNKNOWN(4)  2 bytes "ab"'),
        (FREE, 8, b"sockaddr\0\x10\2\0\x50\x7f\0\0\1", "STRUCT", {"name": "sockaddr", "size": 8}, "STRU  struct sockaddr { AF_INET, 127.0.0.1:80 }, 8 bytes"),
        (FREE, 15, FREE.pack("W", 2) + b"kevent\0abcd", "STRUCT_ARRAY", {"element_size": 2, "size": 4}, "STRU  struct kevent[], 4 bytes"),
        (FREE, 9, b"kern.ostype\0", "SYSCTL", {"text": "kern.ostype"}, 'SCTL  "kern.ostype"'),
        (FREE, 13, FREE.pack("Wi_", 0x1000, 2), "FAULT", {"address": 0x1000, "protection": 2}, "PFLT  0x1000 0x2"),
        (FREE, 14, FREE.pack("i", 0), "FAULTEND", {"result": 0}, "PRET  0"),
        (OPEN, 10, b"ls\0-l\0", "EXECARGS", {"texts": ["ls", "-l"]}, 'ARGS  [0] = "ls" [1] = "-l"'),
        (OPEN, 12, OPEN.pack("iiQ", 1, 54, 0x400), "PLEDGE", {"name": "ioctl", "promises": 0x400, "errno_name": "EPERM"}, "PLDG  ioctl, promise 0x400, -1 errno 1 Operation not permitted (EPERM)"),
        (OPEN, 13, OPEN.pack("iiW", 78, 4, 0xAB0), "PINSYSCALL", {"number": 4, "address": 0xAB0}, "PINS  write, addr 0xab0, -1 errno 78 Function not implemented (ENOSYS)"),
    ],
)  # fmt: skip
def test_payloads_become_fields_and_text(tmp_path, kernel, kind, payload, name, fields, text):
    ((got_name, got, line),) = decoded(tmp_path, kernel, kernel.record(kind, payload, LATER))

    assert (got_name, {key: got[key] for key in fields}, line) == (name, fields, text)


@pytest.mark.parametrize(
    ("kernel", "errno", "name"),
    [
        (NET, -3, "ERESTART"),
        (FREE, -1, "ERESTART"),
        (NET, -2, "EJUSTRETURN"),
        (NET, 35, "EAGAIN"),
        (NET, 85, "EILSEQ"),
        (FREE, 85, "ECANCELED"),
        (OPEN, 85, "ENOMEDIUM"),
        (NET, 500, ""),
    ],
)
def test_errors_have_their_own_systems_names(tmp_path, kernel, errno, name):
    ((_, fields, _),) = decoded(tmp_path, kernel, kernel.ret(3, 0, LATER, errno=errno))

    assert (fields["errno"], fields["errno_name"]) == (errno, name)


@pytest.mark.parametrize(
    ("kernel", "number", "arguments", "name"),
    [
        (NET, 30, [3, 0, 0], "accept"),
        (NET, 439, [0, 0], "__stat50"),
        (NET, 93, [0] * 5, "select"),
        (NET, 900, [], ""),
        (FREE, 477, [0] * 6, "mmap"),
        (FREE, 188, [0, 0], "stat"),
        (OPEN, 49, [0] * 6, "mmap"),
        (OPEN, 49, [0x7F7FFFFF0000, 32], "getlogin"),
        (OPEN, 49, [1], ""),
        (OPEN, 37, [4242, 9], "kill"),
        (OPEN, 37, [0x12345000, 0x9000], "msyscall"),
    ],
)
def test_a_call_and_its_return_keep_the_number(tmp_path, kernel, number, arguments, name):
    pair = kernel.call(number, arguments, LATER), kernel.ret(number, 0, LATER)

    for _, fields, _ in decoded(tmp_path, kernel, *pair):
        assert (fields["number"], fields["name"]) == (number, name)


@pytest.mark.parametrize(
    ("kernel", "to_linux"),
    [(NET, NET.emul(LATER, b"linux")), (FREE, FREE.record(10, FREE.pack("I", 0x203), LATER))],
)
def test_a_foreign_abi_gets_no_names_but_its_execve_returns_by_the_old(tmp_path, kernel, to_linux):
    records = (
        kernel.call(59, [1, 2, 3], LATER),
        to_linux,
        kernel.ret(59, 0, LATER),
        kernel.call(3, [4], LATER),  # Linux's close
        kernel.call(3, [4, 0, 0], LATER, pid=694),
        kernel.ret(3, 0, LATER, errno=11),
    )

    events = decoded(tmp_path, kernel, *records)

    assert [fields["name"] for _, fields, _ in events[2:]] == ["execve", "", "read", ""]
    assert events[-1][2] == "RET   [3] -1 errno 11"


def test_a_record_that_grows_many_times_when_printed_is_whole(tmp_path):
    ((_, fields, line),) = decoded(tmp_path, OPEN, OPEN.record(10, bytes(20_000), LATER))

    assert fields["texts"] == [""] * 20_000
    assert line.endswith('[19999] = ""')
