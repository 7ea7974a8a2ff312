"""The reader of ftrace's text forms."""

import zlib

from harness import read_fully

from support.ftrace import KERNEL_TEXT
from unwarp.formats.ftrace.text import open_trace, recognises

REPORT = """cpus=2
CPU:1 [3 EVENTS DROPPED]
wifi:               ls-4     [001]  1.000001: sched_switch:  ls:4 [120] S ==> a b:5 [0]
                    sh-5     [000]-0x1  1.000002: (+1) sched_wakeup: ls:4 [120] success=1 CPU:001
                <idle>-0     [001]  1.000003: sched_switch:  swapper:0 [120] R ==> ls:4 [0]
                    sh-5 (    5) [000]  1.000004: bprint:  f: first
second
    sh-5       0d.h3  123us+: sys_read(fd: 3)
  360.774522 |   1)   0.541 us    |  f();
"""
WORDS = [b"=", b" ==> ", b" [ns]", b"0x", b"\\n\\\n", b"</script>", b"sched_waking: ", b"\r\n"]


def seeds():
    yield from (KERNEL_TEXT.encode(), KERNEL_TEXT.encode("utf-16"), REPORT.encode())
    yield b"TRACE:\n" + zlib.compress(REPORT.encode())
    yield f'<html><script class="trace-data">\n{KERNEL_TEXT}</script>'.encode()


def run(data, folder):
    recognises(data)
    (folder / "trace.txt").write_bytes(data)
    read_fully(open_trace(folder / "trace.txt"))
