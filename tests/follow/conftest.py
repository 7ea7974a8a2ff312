import json
from contextlib import ExitStack, closing

import pytest

from unwarp.clock.limits import Limits
from unwarp.following.run import Follower
from unwarp.following.session import json_pages
from unwarp.merging.job import Host, Job
from unwarp.time import SECOND


class Stepped:
    """A live merge whose real time is the test's to give."""

    def __init__(self, follower):
        self.follower, self.now_ns, self.lines = follower, 0, []

    def step(self, seconds=0.0, stop=False):
        """Let some time pass, work off all that has been written, and return the new lines."""
        self.now_ns += round(seconds * SECOND)
        new = []
        while True:
            for page in json_pages(self.follower.step(self.now_ns, stop)):
                new += map(json.loads, b"".join(page()).splitlines())
            if self.follower.is_done or not (stop or self.follower.is_behind):
                self.lines += new
                return new

    def stop(self):
        self.step(stop=True)
        return self.lines

    @property
    def codes(self):
        return sorted({finding.id for finding in self.follower.findings})


@pytest.fixture
def following(monkeypatch):
    monkeypatch.setattr("unwarp.formats.ctf.follow.folder._LISTING_SHARE", 0)
    with ExitStack() as stack:

        def start(*paths, devices=(), delay=1.0, limits=None, **more):
            hosts = [path if isinstance(path, Host) else Host(path) for path in paths]
            job = Job(hosts, devices, limits=limits or Limits(), **more)
            follower = Follower(job, round(delay * SECOND), 3600 * SECOND)
            return Stepped(stack.enter_context(closing(follower)))

        yield start
