"""A driver that records itself and logs a simulated FPGA's events, while they are followed."""

import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TextIO

from unwarp.clock.limits import Limits
from unwarp.finding import Finding
from unwarp.following.session import Session
from unwarp.merging.job import Device, Host, Job
from unwarp.record.recorder import Recorder
from unwarp.showcase import simulation as fpga
from unwarp.time import SECOND
from unwarp.timeline.events import Event, events_of

DELAY_NS, REQUESTS, _PAUSE_S = SECOND // 4, 400, 0.01
RESET_AT = REQUESTS * 5 // 8


def _drive(recorder: Recorder, log: TextIO, truth: fpga.Truth, stop: threading.Event) -> None:
    chance, now_ns = random.Random(1), recorder.now_ns
    submit, complete = (recorder.event(name, id="u32") for name in (fpga.SUBMIT, fpga.COMPLETE))
    sample = recorder.event("app:clock_sample", ticks="u64", before_ns="u64", after_ns="u64")
    crystal = fpga.Crystal(now_ns())
    print("ticks,event,id", file=log)
    for request in range(REQUESTS):
        crystal = fpga.Crystal(now_ns()) if request == RESET_AT else crystal
        before_ns, after_ns = now_ns(), now_ns()
        ticks = crystal.ticks(chance.randint(before_ns, after_ns))
        sample.at(after_ns, ticks=ticks, before_ns=before_ns, after_ns=after_ns)
        submit.at(true_ns := now_ns(), id=request)
        rows = []
        for name in (fpga.START, fpga.DONE):
            true_ns += chance.randint(*fpga.STEP_NS)
            truth[name, request] = true_ns + recorder.epoch_offset_ns
            rows.append(f"{crystal.ticks(true_ns)},{name},{request}")
        while (polled_ns := now_ns()) < true_ns + fpga.STEP_NS[0]:
            pass
        complete.at(polled_ns, id=request)
        print(*rows, sep="\n", file=log, flush=True)
        if stop.wait(_PAUSE_S):
            return


def followed(tell: Callable[[Finding], None]) -> Iterator[tuple[Event, int | None]]:
    """Yield each event as it comes out, and its true time if it is the FPGA's."""
    truth, stop = fpga.Truth(), threading.Event()
    with TemporaryDirectory(prefix="unwarp-") as folder:
        trace, rows = Path(folder, "trace"), Path(folder, "fpga.csv")
        device = Device(rows, hz=fpga.HZ, samples=fpga.SAMPLES)
        job = Job([Host(trace)], [device], rules=[fpga.RULE], limits=Limits(no_daemon=True))
        with (
            Recorder(trace) as recorder,
            rows.open("w") as log,
            closing(Session(job, DELAY_NS, SECOND, tell)) as session,
        ):

            def drive() -> None:
                try:
                    _drive(recorder, log, truth, stop)
                    time.sleep(DELAY_NS / SECOND)
                finally:
                    session.stop()

            (driver := threading.Thread(target=drive)).start()
            try:
                for batch, _ in session.outputs():
                    for event in events_of(batch.streams, [batch], None):
                        yield event, truth.get((event.name, event.get("id")))
            finally:
                stop.set()
                driver.join()
