"""A process that runs one command line after another, through unwarp's own entry point.

It is a process so that a crash or a hang is a result, and so that it can be another version.
"""

import json
import os
import select
import subprocess
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path

_PATIENCE_S = 120


@dataclass
class Reply:
    status: int | None  # None: a traceback, a signal or no answer
    output: str
    errors: str


class Worker:
    """`source` is a folder with another version's package, such as `src` of a checkout."""

    def __init__(self, source=None):
        root = Path(__file__).parents[2]
        paths = [source, root / "bench", root / "tests", os.environ.get("PYTHONPATH")]
        self._paths, self._process = os.pathsep.join(str(each) for each in paths if each), None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._process:
            self._process.kill()
            self._process.communicate()
            self._process = None

    def run(self, folder, arguments):
        self._process = process = self._process or subprocess.Popen(
            [sys.executable, "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": self._paths, "OPENBLAS_NUM_THREADS": "1"},
            text=True,
        )
        print(json.dumps([str(folder), arguments]), file=process.stdin, flush=True)
        answered, _, _ = select.select([process.stdout], [], [], _PATIENCE_S)
        if answered and (line := process.stdout.readline()):
            return Reply(*json.loads(line))
        self.__exit__()
        return Reply(None, "", f"The process {'died' if answered else 'hung'}.")


def _serve():
    from release.running import captured

    for line in sys.stdin:
        folder, arguments = json.loads(line)
        os.chdir(folder)
        try:
            status, output, errors = captured(*arguments)
        except Exception:
            status, output, errors = None, b"", traceback.format_exc()
        print(json.dumps([status, output.decode(errors="replace"), errors]), flush=True)


if __name__ == "__main__":
    _serve()
