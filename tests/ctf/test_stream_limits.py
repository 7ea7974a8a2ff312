"""Streams that claim absurd sizes get a located finding, under a cap on memory and time."""

import json
import struct

import pytest

from support.capped import run_capped
from support.command import unwarp_command
from support.tsdl import event_with
from unwarp import limits

SIZED = "stream { packet.context := struct { u64 packet_size; }; };"
HUGE = 2**64 - 8
#: The fields, the declarations before them, the stream's first bytes, and its size.
STREAMS = {
    "sequence": ("u64 n; u32 a[n];", "", struct.pack("<Q", HUGE), 1 << 20),
    "elements of no size": ("u64 n; struct { } a[n][n];", "", struct.pack("<Q", HUGE), 8),
    "event": (
        "u32 n; u8 a[n];",
        "",
        struct.pack("<I", 4 * limits.EVENT_BYTES),
        4 * limits.EVENT_BYTES + 4,
    ),
    "event of no size": ("", "", b"\1", 1 << 20),
    "packet": ("u8 n;", SIZED, struct.pack("<Q", HUGE), 100),
    "packet of no size": ("u8 n;", SIZED, b"", 1 << 20),
    "preamble": ("u8 n;", "stream { packet.context := struct { u8 a[1000000]; }; };", b"", 1 << 20),
}


@pytest.mark.parametrize("name", STREAMS)
def test_an_absurd_size_is_reported_at_its_place(name, tmp_path):
    fields, before, start, size = STREAMS[name]
    (tmp_path / "metadata").write_text(event_with(fields, before))
    with (tmp_path / "stream").open("wb") as file:
        file.write(start)
        file.truncate(size)

    done = run_capped(unwarp_command("check", "--json", tmp_path))

    assert done.returncode == 1, done.stderr
    finding = json.loads(done.stdout)["findings"][0]
    assert finding["code"] in ("corrupt", "truncated")
    assert (finding["places"][0]["file"], finding["places"][0]["offset"]) == (
        str(tmp_path / "stream"),
        0,
    )
