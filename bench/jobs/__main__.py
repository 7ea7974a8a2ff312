"""Print the scoreboard of many simulated jobs, or replay one.

PYTHONPATH=bench:tests python -m jobs [--jobs 10000] [--first SEED] [--processes N]
PYTHONPATH=bench:tests python -m jobs --replay SEED [--folder build/jobs]
"""

import argparse
import shlex
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from jobs.judge import Class
from jobs.scoreboard import markdown, play, play_all
from jobs.worker import Worker

_GOOD = (Class.RIGHT, Class.TRUE_CAUSE, Class.UNSEEN)


def _replay(seed, folder, source):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    with Worker(source) as worker:
        job, outcome, score = play(seed, folder.resolve(), worker)
    print(*job.story, f"no method can see: {job.unseen}", "", f"cd {folder}", sep="\n")
    for command, answer in zip(job.commands, outcome.answers, strict=False):
        print(f"unwarp {shlex.join(command)}  # exits with {answer.status}")
        for each in answer.findings:
            print(f"  {each['verdict']} {each['code']} ({each['count']}): {each['summary']}")
        print(answer.errors if answer.status not in (0, 1) else "", end="")
    print(f"\n{score}")
    return [score]


def main():
    parser = argparse.ArgumentParser(prog="python -m jobs", description=__doc__.split("\n")[0])
    parser.add_argument("--jobs", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--replay", type=int, metavar="SEED", help="tell one job, keep its files")
    parser.add_argument("--folder", type=Path, default="build/jobs", help="for FOLDER/SEED")
    parser.add_argument("--source", type=Path, help="the src folder of another version to run")
    given = parser.parse_args()
    source = given.source and given.source.resolve()
    if given.replay is not None:
        scores = _replay(given.replay, given.folder / str(given.replay), source)
    else:
        seeds, ways = range(given.first, given.first + given.jobs), given.processes
        with ThreadPoolExecutor(ways) as pool:
            shares = pool.map(
                partial(play_all, source=source), [seeds[n::ways] for n in range(ways)]
            )
        scores = sorted((score for share in shares for score in share), key=lambda each: each.seed)
        print(*(s for s in scores if s.ruling.kind not in _GOOD), sep="\n", file=sys.stderr)
        print(markdown(scores))
    return int(any(score.ruling.kind in (Class.WRONG, Class.CRASHED) for score in scores))


sys.exit(main())
