"""What the clock engine can find, in words."""

from unwarp.finding import Diagnosis, Remedy, Verdict

STEP = Diagnosis(
    "clock-step/limits-broken",
    Verdict.FAULT,
    "The evidence contradicts the stated limits, so the map is cut.",
    "No clock within the limits fits the rows on both sides. One of the clocks was stepped or "
    "slewed, or the limits are too tight.",
    "Events at a cut get the bounds of both sides. Many cuts mean that the limits are wrong, and "
    "the bounds with them: raise --max-rate-change, or state --min-speed if the counter halts. "
    "CLOCK_MONOTONIC_RAW is never stepped or slewed.",
    (Remedy.LET_RATE_JUMP, Remedy.LET_HALT),
)
SHIFT = Diagnosis(
    "clock-step/offset-jumps",
    Verdict.UNEXPLAINED,
    "The offset between the clocks jumps and stays, so the map is cut.",
    "The jump is far beyond the noise. One of the clocks was stepped, or the latency changed for "
    "good; evidence of this kind cannot tell which.",
    "Events at a cut get the bounds of both sides. Bracketed samples would decide.",
)
SLEWED = Diagnosis(
    "clock-rate/slewed",
    Verdict.BENIGN,
    "A clock seems to change its rate as it does when a time daemon slews it.",
    "The evidence is not that of a free-running crystal. Checked: a clock within the printed "
    "limits fits it, and where the map is cut, the bounds cover a step too.",
    "Bounds are wider between rows of evidence. If no daemon ran, say --no-daemon: a change of "
    "rate is then a fault.",
)
RESET = Diagnosis(
    "clock-reset/in-evidence",
    Verdict.FAULT,
    "The counter starts again, so the map is cut.",
    "The counter jumps while the reference goes on, and the rows that follow confirm it.",
    "Each run of the counter has its own map. Keep events in the order in which they happened, "
    "so that each is placed in its run. If the counter wraps, state its width with --bits.",
    (Remedy.STATE_BITS,),
)
WRONG_BITS = Diagnosis(
    "clock-reset/wraps",
    Verdict.FAULT,
    "The counter wraps, and is narrower than was stated.",
    "It loses a whole period again and again.",
    "The map rests on the width given here. State it with --bits if it is right.",
    (Remedy.STATE_BITS,),
)
LOST_LAPS = Diagnosis(
    "undecided-lap/lost-laps",
    Verdict.UNEXPLAINED,
    "A gap in the evidence hides how often the counter wrapped, so the map is cut.",
    "More than one number of laps fits the gap within the stated rate limit.",
    "State a smaller --max-rate-error, or sample the counter more often.",
    (Remedy.NARROW_RATE_ERROR,),
)
WRONG_RATE = Diagnosis(
    "clock-rate/wrong-rate",
    Verdict.FAULT,
    "The counter does not run at the stated rate.",
    "The evidence shows another rate, beyond the stated rate error. The bounds rest on what is "
    "given with each place.",
    "Check --hz and the latencies, raise --max-rate-error, or state --min-speed if the counter "
    "halts.",
    (Remedy.LET_HALT, Remedy.WIDEN_RATE_ERROR),
)
REJECTED = Diagnosis(
    "rejected-evidence/rejected",
    Verdict.UNEXPLAINED,
    "Some rows of evidence contradict the rest, and were left out.",
    "The rows around them agree with each other. These may be wrongly matched messages or "
    "failed reads, or quicker than --min-latency allows.",
    "The bounds hold if these rows are wrong. If they are right, a clock jumped near them.",
)
LATENCY = Diagnosis(
    "clock-rate/latency-or-slew",
    Verdict.UNEXPLAINED,
    "The evidence contradicts the stated latencies, unless a clock was slewed very fast.",
    "Without --min-latency and --max-latency, a daemon's ordinary slewing explains every row.",
    "If one of the two is false, so are the bounds. Leave it out, or state it more loosely.",
)
UNDECIDED = Diagnosis(
    "undecided-lap/events",
    Verdict.UNEXPLAINED,
    "Some events fit more than one lap or run of the counter.",
    "The counter shows the same value more than once, and neither the order of the events nor "
    "the span of the evidence tells which time is meant.",
    "Their bounds cover every choice, and their times are a guess. State about when the first "
    "event happened with --start, and keep events in order and less than a lap apart.",
    (Remedy.STATE_START,),
)
#: A stored map names these by code and verdict alone. Others that share both have their remedies.
OF_MAPS = (STEP, SHIFT, SLEWED, RESET, LOST_LAPS, WRONG_RATE, REJECTED)
