"""Run the firmware under QEMU and send it requests. Writes host/ and uart.bin here."""

import subprocess
import time
from pathlib import Path

import unwarp

QEMU = [
    *("qemu-system-arm", "-machine", "mps2-an385", "-display", "none", "-no-reboot"),
    *("-kernel", Path(__file__).with_name("firmware.elf")),
    *("-serial", "stdio", "-serial", "file:uart.bin"),
]

with (
    unwarp.Recorder("host/") as recorder,
    subprocess.Popen(QEMU, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as board,
):
    ask, answer = recorder.event("ask", id="u8"), recorder.event("answer", id="u8")
    board.stdout.read(1)  # its prompt
    for number in range(1, 201):
        ask(id=number)
        board.stdin.write(bytes([number]))
        answer(id=board.stdout.read(1)[0])
        time.sleep(0.002)
    board.stdin.write(b"\0")
