"""A private LTTng session daemon, for the recorder's benchmark and its example's test.

Root's daemon would use the machine's own run folder, so under root everything runs as `nobody`.
"""

import os
import pwd
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path


class Lttng:
    """Runs programs so that they find this daemon. They may write under `home`."""

    def __init__(self, home):
        self.home = home
        environment = {"PATH": os.environ["PATH"], "HOME": str(home), "LTTNG_HOME": str(home)}
        self.options = {"env": environment | {"LTTNG_UST_REGISTER_TIMEOUT": "30000"}, "cwd": home}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(home, nobody.pw_uid, nobody.pw_gid)
            self.options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def run(self, *command, check=True):
        done = subprocess.run(
            list(map(str, command)), capture_output=True, text=True, timeout=300, **self.options
        )
        if check and done.returncode:
            raise RuntimeError(f"{command} failed: {done.stderr}")
        return done

    def control(self, *arguments, check=True):
        return self.run("lttng", "--no-sessiond", *arguments, check=check)

    @contextmanager
    def session(self, output, *commands):
        """Trace into `output`, as set up by the given lttng commands."""
        self.control("create", "session", f"--output={output}")
        try:
            for command in commands:
                self.control(*command.split())
            self.control("start")
            yield
        finally:
            self.control("destroy")


@contextmanager
def private_lttng():
    """Start a daemon in a temporary folder, and end it and remove the folder afterwards."""
    with tempfile.TemporaryDirectory(prefix="lttng-") as home:
        lttng = Lttng(Path(home))
        daemon = subprocess.Popen(["lttng-sessiond", "--no-kernel", "--quiet"], **lttng.options)
        try:
            deadline = time.monotonic() + 30
            while lttng.control("list", check=False).returncode:
                if daemon.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError("lttng-sessiond did not start")
                time.sleep(0.05)
            yield lttng
        finally:
            daemon.terminate()
            try:
                daemon.wait(20)
            except subprocess.TimeoutExpired:
                daemon.kill()
                daemon.wait()
