"""Files that are recognised but not read, each with the command that converts it."""

import re
from pathlib import Path
from shlex import quote
from typing import NamedTuple

from unwarp.errors import UnwarpError
from unwarp.formats.base import HEAD_BYTES


class _Foreign(NamedTuple):
    start: bytes  # a pattern
    what: str
    command: str  # of {file}, its {folder}, and a {stem} for the result
    package: str


_ROSBAGS = "rosbags-convert --src {} --dst {{stem}}-mcap --dst-storage mcap", "pip's rosbags"
_OTLP = (
    "python -c 'import sys; from google.protobuf.json_format import MessageToJson as j; "
    "from opentelemetry.proto.trace.v1.trace_pb2 import TracesData as T; "
    "print(j(T.FromString(sys.stdin.buffer.read())))' < {file} > {stem}.json"
)
_FIELD_1 = re.compile(rb"\n([\x80-\xff]{0,4}[\0-\x7f])")  # of a protobuf message, and its length
#: The first that fits is taken.
_KNOWN = (
    _Foreign(
        rb"PERFILE2|2ELIFREP|PERFFILE",
        "perf.data",
        "perf data convert --to-ctf {stem}-ctf -i {file}",
        "perf",
    ),
    _Foreign(
        rb"SQLite format 3\0.*CREATE TABLE topics",
        "a ROS 2 bag in SQLite",
        _ROSBAGS[0].format("{folder}"),
        _ROSBAGS[1],
    ),
    _Foreign(rb"#ROSBAG V2\.0\n", "a ROS 1 bag", _ROSBAGS[0].format("{file}"), _ROSBAGS[1]),
    _Foreign(rb"\n.*\n\x0cservice\.name\x12", "binary OTLP", _OTLP, "pip's opentelemetry-proto"),
    _Foreign(
        rb"\n.*[\0-\x08]", "a Perfetto trace", "traceconv json {file} {stem}.json", "Perfetto"
    ),
    _Foreign(rb"\0{7}\x01\x49", "an FST waveform", "fst2vcd -f {file} -o {stem}.vcd", "GTKWave"),
    _Foreign(
        rb"PK\x03\x04.{22}\x07\0..version",
        "a sigrok session",
        "sigrok-cli -i {file} -O vcd -o {stem}.vcd",
        "sigrok-cli",
    ),
    _Foreign(
        rb"LPKSHHRH",
        "a binary journal",
        "journalctl --file {file} -o json > {stem}.json",
        "systemd",
    ),
    _Foreign(rb"LOGG\x90\0", "a BLF log", "can_logconvert {file} {stem}.log", "pip's python-can"),
    _Foreign(rb"ULog\x01\x12\x35", "a PX4 log", "ulog2csv -o {stem}-csv {file}", "pip's pyulog"),
    _Foreign(
        rb"snoop\0\0\0|GMBU",
        "a capture from snoop or Network Monitor",
        "editcap -F pcapng {file} {stem}.pcapng",
        "Wireshark",
    ),
    _Foreign(rb"\x28\xb5\x2f\xfd", "a file that zstd packed", "zstd -d {file} -o {stem}", "zstd"),
    _Foreign(rb"\xfd7zXZ\0", "a file that xz packed", "xz -dc {file} > {stem}", "xz"),
)


def _is_protobuf(head: bytes) -> bool:
    """Whether it is all one repeated field, which stands in for a magic number."""
    at = 0
    while found := _FIELD_1.match(head, at):
        at = found.end() + sum((byte & 127) << 7 * n for n, byte in enumerate(found[1]))
    return at == len(head) or (len(head) == HEAD_BYTES and at > HEAD_BYTES - 6)


def refusal(path: Path, head: bytes) -> UnwarpError | None:
    """Return what to do about a file that starts like this, if it is a known one."""
    known = next((each for each in _KNOWN if re.match(each.start, head, re.DOTALL)), None)
    if not known or (head.startswith(b"\n") and not _is_protobuf(head)):
        return None
    stem = path.stem if path.suffix else f"{path.name}-converted"
    names = {"file": str(path), "folder": str(path.parent), "stem": stem}
    words = {key: quote("./" * name.startswith("-") + name) for key, name in names.items()}
    advice = f"Convert it first, with {known.package}:\n    {known.command.format(**words)}"
    return UnwarpError(path, f"{known.what} is not read directly", advice)
