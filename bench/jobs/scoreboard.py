"""Play seeds, and tell their rulings as Markdown."""

import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from jobs import families
from jobs.judge import Class, Ruling, judge
from jobs.run import run
from jobs.worker import Worker


@dataclass(frozen=True)
class Score:
    seed: int
    family: str
    formats: tuple
    causes: tuple
    ruling: Ruling

    def __str__(self):
        job = f"{self.family}; {', '.join(self.formats)}; {', '.join(self.causes) or 'healthy'}"
        reason = " ".join(self.ruling.reason.split())
        return f"{self.seed} ({job}): {self.ruling.kind.value}. {reason}"


def play(seed, folder, worker):
    """Return a seed's job, its outcome and its score. The files stay in the folder."""
    job = families.draw(seed, folder)
    outcome = run(job, folder, worker)
    formats, causes = sorted(set(job.formats)), [cause.name for cause in job.causes]
    return job, outcome, Score(seed, job.family, tuple(formats), tuple(causes), judge(job, outcome))


def play_all(seeds, source=None):
    scores = []
    with Worker(source) as worker:
        for seed in seeds:
            with tempfile.TemporaryDirectory(prefix="unwarp-job-") as folder:
                scores.append(play(seed, Path(folder), worker)[2])
    return scores


def _row(title, scores):
    counts = Counter(score.ruling.kind for score in scores)
    figures = [len(scores), sum(not score.causes for score in scores), *(counts[k] for k in Class)]
    return f"| {title} | {' | '.join(f'{each:,}' for each in figures)} |"


def markdown(scores):
    titles = ["Jobs", "Healthy", *(kind.value for kind in Class)]
    lines = [f"| | {' | '.join(titles)} |", "| --- |" + " --: |" * len(titles)]
    for family in sorted({score.family for score in scores}):
        lines.append(_row(family, [score for score in scores if score.family == family]))
    lines.append(_row("**All**", scores))
    for name in sorted({name for score in scores for name in score.formats}, key=str.lower):
        lines.append(_row(f"with {name}", [score for score in scores if name in score.formats]))
    blind = Counter(s.ruling.reason for s in scores if s.ruling.kind is Class.UNSEEN)
    if blind:
        lines += ["", "| No method can see | Jobs |", "| --- | --: |"]
        lines += [f"| {name.capitalize()} | {count:,} |" for name, count in blind.most_common()]
    if healthy := [score.ruling for score in scores if not score.causes]:
        share = sum(each.kind is Class.FALSE_ALARM for each in healthy) / len(healthy)
        lines += ["", f"{share:.2%} of the healthy jobs were alarmed or refused."]
    if widths := [each.looseness for each in healthy if each.looseness]:
        lines.append(
            f"The median healthy job with two-way evidence has bounds {median(widths):.1f} times "
            "as wide as its quickest round trip and two ticks."
        )
    return "\n".join(lines)
