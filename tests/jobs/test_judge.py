"""The judge must be able to fail: it is given real outcomes that were then made wrong."""

from copy import deepcopy

import pytest

from jobs import families, unseen
from jobs.clocks import MS, SECOND, US
from jobs.judge import Class, judge
from jobs.run import Answer, Event, Outcome, run
from jobs.truth import Job
from jobs.worker import Worker

FAMILIES = ("check, fix", "merge hosts", "merge device", "sync")


def finding(code, verdict="fault", advice=""):
    return {"code": code, "verdict": verdict, "summary": "", "cause": "", "advice": advice}


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    """The first healthy job of each family that is judged right, with its outcome."""
    found = {}
    with Worker() as worker:
        for seed in range(100):
            job = families.draw(seed, folder := tmp_path_factory.mktemp("job"))
            if job.family in FAMILIES and job.family not in found and not job.causes:
                outcome = run(job, folder, worker)
                if judge(job, outcome).kind is Class.RIGHT:
                    found[job.family] = job, outcome
            if len(found) == len(FAMILIES):
                break
    return found


@pytest.fixture(params=FAMILIES)
def case(request, played):
    job, outcome = played[request.param]
    return job, deepcopy(outcome)


def test_a_time_or_bounds_that_miss_the_truth_by_a_few_nanoseconds_are_wrong(case):
    job, outcome = case
    event = next(each for each in outcome.events if each.ident in (job.moved or job.times))
    origin_ns, true_ns = job.times[event.ident]
    event.time_ns = origin_ns + int(true_ns) + 5
    event.bounds = event.bounds and (event.time_ns, None)

    assert judge(job, outcome).kind is Class.WRONG


@pytest.mark.parametrize(
    "spoil",
    [
        lambda events: events.pop(9),
        lambda events: events.append(events[9]),
        lambda events: events.append(Event(None, events[9].time_ns)),
        list.clear,
    ],
    ids=["lost", "doubled", "made up", "empty"],
)
def test_other_events_than_were_written_are_wrong(case, spoil):
    job, outcome = case
    spoil(outcome.events)

    assert judge(job, outcome).kind is Class.WRONG


def test_an_alarm_or_a_traceback_on_a_healthy_job_is_counted(case):
    job, outcome = case
    outcome.answers[0].findings.append(finding("clock-step"))
    outcome.answers[0].status = int(job.family != "sync")
    assert judge(job, outcome).kind is Class.FALSE_ALARM

    outcome.answers[0].status = None
    assert judge(job, outcome).kind is Class.CRASHED


def stepped_job(**truth):
    job = Job("check, fix", times={1: (0, 100), 2: (0, 200)}, **truth)
    job.blame("step back", ["clock-step"], ["trace.out"])
    return job


@pytest.mark.parametrize(
    ("check", "guesses", "second_ns", "kind"),
    [
        (Answer("check", 1, findings=[finding("clock-step")]), 0, 200, Class.TRUE_CAUSE),
        (Answer("check", 1, findings=[finding("clock-step")]), 1, 150, Class.TRUE_CAUSE),
        (Answer("check", 1, findings=[finding("clock-step")]), 0, 150, Class.WRONG),
        (Answer("check", 1, findings=[finding("missed-wrap")]), 1, 150, Class.OTHER_CAUSE),
        (Answer("check", 2, "error: trace.out: stepped"), 0, 200, Class.TRUE_CAUSE),
        (Answer("check", 2, "error: out of memory"), 0, 200, Class.OTHER_CAUSE),
        (Answer("check", 0, findings=[finding("clock-step", "benign")]), 0, 200, Class.WRONG),
    ],
)
def test_a_fault_needs_its_cause_and_a_wrong_repair_its_mark(check, guesses, second_ns, kind):
    answers = [check, Answer("fix", 0, guesses=guesses)]
    outcome = Outcome(answers, [Event(1, 100), Event(2, second_ns)])

    assert judge(stepped_job(must_alarm=True), outcome).kind is kind


def test_what_is_unseen_excuses_a_time_but_no_lost_event():
    job, answers = stepped_job(unseen=unseen.SILENCE), [Answer("check", 0), Answer("fix", 0)]

    assert judge(job, Outcome(answers, [Event(1, 100), Event(2, 900)])).kind is Class.UNSEEN
    assert judge(job, Outcome(answers, [Event(1, 100)])).kind is Class.WRONG


def test_a_finding_counts_damaged_events_but_not_intact_ones():
    job = stepped_job(spoiled={2})
    counted = [Answer("check", 1, findings=[finding("corrupt")]), Answer("fix", 0)]

    assert judge(job, Outcome(counted, [Event(1, 100)])).kind is not Class.WRONG
    assert judge(job, Outcome(counted, [])).kind is Class.WRONG
    assert judge(job, Outcome(counted[1:], [Event(1, 100)])).kind is Class.WRONG


@pytest.mark.parametrize(
    ("step_ns", "limits", "fits"),
    [
        (400 * US, (500,), True),  # 500 ppm of the second between two samples is 500 us
        (600 * US, (500,), False),
        (3 * US, (500, 10), True),  # a rate that changes by 10 ppm/s makes up 2.5 us, or more
        (400 * US, (500, 10), False),
        (90 * MS, (100_000,), True),
    ],
)
def test_a_step_is_unseen_if_a_clock_within_limits_makes_it_up(step_ns, limits, fits):
    rows = [(n * SECOND, n * SECOND + step_ns * (n > 4)) for n in range(10)]
    no_later, no_earlier = [(x, y + 500) for x, y in rows], [(x, y - 500) for x, y in rows]

    assert unseen.fits_a_clock(no_later, no_earlier, *limits) == fits


def test_a_step_looks_like_displaced_records_only_if_few_overlap():
    assert list(unseen.look_displaced([*range(0, 100, 10), *range(75, 200, 10)])) == [True]
    assert list(unseen.look_displaced([*range(0, 100, 10), *range(25, 200, 10)])) == [False]
