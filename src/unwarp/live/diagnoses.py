"""What a live clock can find, in words. The codes are those of a fitted map."""

from dataclasses import replace

from unwarp.clock import diagnoses as fitted

_AFRESH = (
    "Readings near the cut now get the bounds of both sides. Those that were placed between the "
    "cut and this sample may be wrong: place them again. "
)
_UNUSABLE = replace(
    fitted.REJECTED,
    id="rejected-evidence/unusable-sample",
    summary="Some samples were left out.",
    cause="Each ends before it begins, is quicker than twice the least latency, has neither side, "
    "or is more than 146 years from the reference's origin.",
    advice="Check the order of the two times, their unit, and the least latency.",
)
_STEP = replace(
    fitted.STEP,
    id="clock-step/live",
    summary="A sample contradicts the limits, so the clock starts afresh.",
    cause="A clock was stepped or slewed, the sample is wrong, or the limits are too tight.",
    advice=_AFRESH + "If it keeps happening, check the rate and the limits.",
)
_RESET = replace(
    fitted.RESET,
    id="clock-reset/live",
    summary="The counter went back, so the clock starts afresh.",
    cause="The counter was reset or wrapped, or the sample is wrong.",
    advice=_AFRESH + "If the counter wraps, state its width.",
)
_SHIFT = replace(
    fitted.SHIFT,
    id="clock-step/live-offset-jumps",
    summary="The offset between the clocks jumps and stays, so the clock starts afresh.",
    cause="One of the clocks was stepped, or the latency grew; one-way evidence cannot tell which.",
    advice=_AFRESH + "Bracketed samples would decide.",
)
_SLEWED = replace(
    fitted.SLEWED,
    id="clock-rate/live-slewed",
    cause="The samples after a cut show a rate that only a daemon's fast slewing explains.",
)
_LOST_LAPS = replace(
    fitted.LOST_LAPS,
    id="undecided-lap/live-lost-laps",
    summary="A gap in the samples hides how often the counter wrapped, so the clock starts afresh.",
)

#: By `enum unwarp_live_status`.
BY_STATUS = dict(enumerate((_UNUSABLE, _SLEWED, _STEP, _RESET, _SHIFT, _LOST_LAPS), 1))
FIRST_CUT = 3
