"""Tables as a device's events and as evidence: CSV, JSON Lines and binary records."""

from contextlib import suppress

from harness import read_fully

from unwarp.errors import UnwarpError
from unwarp.model import Trace
from unwarp.tables import open_table
from unwarp.tables.device import DeviceStream
from unwarp.tables.evidence import read_evidence

WORDS = (
    b"ticks",
    b"event",
    b"0x",
    b'""',
    b"\r\n",
    b"1e5",
    b"1,234",
    b"null",
    b"\xc2\xa0",
    b"\\u0000",
)
LAYOUT = b"layout "  # a first line that starts so describes the records after it


def seeds():
    rows = 'ticks,event,id,note\n10,start,0x1f,"a, ""b"""\n20,done,-3,\n30,done,1.5,"x\ny"\n'
    for separator in ",;\t| ":
        yield ("# a title\n" + rows.replace(",", separator)).encode()
    yield rows.encode("utf-16")
    yield b"ticks,before_ns,after_ns\nRadix - HEX,UNSIGNED,UNSIGNED\n1f,5,9\n2f,15,19"
    yield b"direction;send;receive;ticks\nto_device;1.000.000;2.000.000;1\nto_host;3;4;2\n"
    yield b'{"ticks": 1, "event": "a", "x": 1.5}\n// so\n{"ticks":2,"event":"\\u00e9","z":null}\n'
    yield b'[{"ticks": "0x10", "deep": {"a": [1, 2.0]}},\n {"ticks": 17,\n "host_ns": 5}]'
    yield LAYOUT + b">ticks:u44,kind:i4,name:char[3],_:u8,x:f32\n" + bytes(range(30))


def run(data, folder):
    path, layout = folder / "table", None
    if data.startswith(LAYOUT):
        first, _, data = data.partition(b"\n")
        layout = first.removeprefix(LAYOUT).decode(errors="replace")
    path.write_bytes(data)
    with suppress(UnwarpError):
        read_evidence(path)
    stream = DeviceStream(open_table(path, layout, ["ticks"]), "device")
    read_fully(Trace("device", path, "table", [stream]))
