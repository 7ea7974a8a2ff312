"""Run `unwarp` as a user does."""

import json
import subprocess
import sys


def unwarp_command(*arguments):
    return [sys.executable, "-m", "unwarp", *map(str, arguments)]


def run(*arguments, status=0, **options):
    """Run the command, and require an exit status (None: any of ours) and no traceback."""
    options = {"capture_output": True, "text": True, "timeout": 120} | options
    done = subprocess.run(unwarp_command(*arguments), check=False, **options)
    assert "Traceback" not in str(done.stderr), done.stderr
    assert done.returncode in ((0, 1, 2) if status is None else (status,)), (
        done.stderr,
        str(done.stdout)[-3000:],
    )
    return done


def dumped(*arguments):
    """Return the events that `dump --format jsonl` prints."""
    lines = run("dump", "--format", "jsonl", *arguments).stdout.split("\n")[:-1]
    return [json.loads(line) for line in lines]
