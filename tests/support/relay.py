"""A private LTTng relay on loopback, and a traced program that drives a simulated device."""

import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager

from support.needs import ROOT, program

SAMPLES = "app:clock_sample(ticks,before_ns,after_ns)"
_DEVICE = ROOT / "examples" / "dma-driver"
_TRACEPOINTS = r"""
#undef TRACEPOINT_PROVIDER
#define TRACEPOINT_PROVIDER app
#undef TRACEPOINT_INCLUDE
#define TRACEPOINT_INCLUDE "./points.h"
#if !defined(POINTS_H) || defined(TRACEPOINT_HEADER_MULTI_READ)
#define POINTS_H
#include <lttng/tracepoint.h>
TRACEPOINT_EVENT(app, submit, TP_ARGS(int, id), TP_FIELDS(ctf_integer(int, id, id)))
TRACEPOINT_EVENT(app, complete, TP_ARGS(int, id), TP_FIELDS(ctf_integer(int, id, id)))
TRACEPOINT_EVENT(app, clock_sample, TP_ARGS(uint64_t, ticks, int64_t, before, int64_t, after),
    TP_FIELDS(ctf_integer(uint64_t, ticks, ticks) ctf_integer(int64_t, before_ns, before)
              ctf_integer(int64_t, after_ns, after)))
#endif
#include <lttng/tracepoint-event.h>
"""
_DRIVER = r"""
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include "device.h"
#define TRACEPOINT_CREATE_PROBES
#define TRACEPOINT_DEFINE
#include "points.h"

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void sample(void)
{
    int64_t before_ns = now_ns();
    uint64_t ticks = device_read_counter(NULL);
    int64_t after_ns = now_ns();
    tracepoint(app, clock_sample, ticks, before_ns, after_ns);
}

int main(int count, char **words)
{
    setlinebuf(stdout);
    puts("ticks,event,id,truth");
    device_power_on();
    for (int id = atoi(words[1]); id < atoi(words[2]); id++) {
        if (id % 10 == 0)
            sample();
        tracepoint(app, submit, id);
        struct completion done = device_transfer(id, 64);
        tracepoint(app, complete, id);
        printf("%u,dma_start,%d,%ld\n", done.start_ticks, id, done.true_start_ns);
        printf("%u,dma_done,%d,%ld\n", done.done_ticks, id, done.true_done_ns);
        nanosleep(&(struct timespec){0, 1000000}, NULL);
    }
    sample();
}
"""


def build_driver(folder):
    """`driver FIRST END` traces those transfers, and prints the device's rows with their truth."""
    (folder / "points.h").write_text(_TRACEPOINTS)
    (folder / "driver.c").write_text(_DRIVER)
    sources = [folder / "driver.c", _DEVICE / "device.c", f"-I{folder}", f"-I{_DEVICE}"]
    libraries = ["-llttng-ust", "-ldl", "-lm"]
    subprocess.run([program("cc"), *sources, "-o", folder / "driver", *libraries], check=True)
    return folder / "driver"


def until(is_done, seconds=60):
    deadline = time.monotonic() + seconds
    while not is_done():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Relay:
    def __init__(self, lttng, output):
        self.lttng, self.output = lttng, output
        with ExitStack() as stack:
            held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(3)]
            self.control, self.data, self.port = (each.getsockname()[1] for each in held)

    def start(self):
        ports = {"control": self.control, "data": self.data, "live": self.port}
        flags = [f"--{name}-port=tcp://127.0.0.1:{port}" for name, port in ports.items()]
        command = [program("lttng-relayd"), *flags, f"--output={self.output}"]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL, **self.lttng.options)
        until(lambda: all(map(self._listens, ports.values())))

    def _listens(self, port):
        assert self.process.poll() is None
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", port))

    def kill(self):
        self.process.kill()
        self.process.wait()

    def address(self, name="job", port=None):
        return f"net://127.0.0.1:{port or self.port}/host/{socket.gethostname()}/{name}"

    @contextmanager
    def session(self, buffers="uid", events="app:*", is_live=True):
        control, url = self.lttng.control, f"net://127.0.0.1:{self.control}:{self.data}"
        control("create", "job", f"--set-url={url}", *["--live=50000"] * is_live)
        try:
            small = "--subbuf-size=16k", "--num-subbuf=16"
            control("enable-channel", "--userspace", f"--buffers-{buffers}", *small, "small")
            control("enable-event", "--userspace", "--channel=small", events)
            control("start")
            yield
        finally:
            control("destroy", check=False)
