"""ktrace files and kdump's text: detection, salvage, order, fields, listing and rewriting."""

from harness import read_fully

from support.ktrace import HEADERS, Kernel
from unwarp.formats.ktrace import pasted
from unwarp.formats.ktrace.layout import layouts_matching
from unwarp.formats.ktrace.listing import Style, listing
from unwarp.formats.ktrace.trace import open_trace
from unwarp.formats.ktrace.write import write_ktrace
from unwarp.model import Request

LAYOUTS = layouts_matching(None)
WORDS = (b"KTR\0", b"netbsd", b"linux", b"sockaddr\0", b"-1.999997486 ", b"-0.000003 ", b" EMUL ")


def seeds():
    for number, name in enumerate(HEADERS):
        kernel = Kernel(name, "big" if number % 2 else "little")
        every_type = [kernel.record(kind, b"sockaddr\0\2\2" * 4, 10**8) for kind in range(5, 20)]
        late = [kernel.emul(10**9, pid=7), kernel.switch(1, 10**9 - 2000, pid=7)]
        version = "" if kernel.version is None else f"v{kernel.version}"
        words = f"{kernel.system} {8 * kernel.word} {kernel.order} header={kernel.header_bytes}"
        choice = list(map(str, LAYOUTS)).index(str(layouts_matching(f"{words} {version}")[0]))
        yield b"".join([*kernel.session(), *every_type, *late, bytes([choice])])
    yield b'> 7 1 sh 0.000000000 EMUL  "netbsd"\n> 7 1 sh -1.999997486 RET   fork 0\n'
    yield "7/9 sh 1280936334.000001 0.000000 CSW  stop\nso\n8 sh -2.500000 PFLT\n".encode("utf-16")


def run(data, folder):
    path = folder / "ktrace.out"
    path.write_bytes(data)
    if pasted.recognises(data):
        read_fully(pasted.open_trace(path))
        return
    # Trying every layout is slow, so the last byte mostly names one.
    words = str(LAYOUTS[data[-1]]) if data and data[-1] < len(LAYOUTS) else ""
    trace = open_trace(path, words)
    read_fully(trace)
    (stream,) = trace.streams
    for text, _ in listing(stream, Style(True, True, True, letters="A")):
        assert not text.translate(None, bytes([9, 10, *range(32, 127)]))
    write_ktrace(stream, stream.batches(Request(fields=False, window_bytes=512)), folder / "copy")
