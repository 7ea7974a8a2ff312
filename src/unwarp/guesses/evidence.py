"""What the clock engine and `merge` guess about evidence."""

# A tick that is plain from the values. One that is seen wrongly widens the bounds.

#: So many stamps show a tick, if any number does.
TICK_STAMPS = 4096
#: The odds against a fine clock's giving such stamps by chance.
TICK_ODDS = 10**6
#: With fewer different gaps between them, round stamps may be a timer's, on a fine clock.
TICK_GAPS = 6
#: A tick that is no whole number of nanoseconds is rounded at both ends of a gap.
TICK_ROUNDING_NS = 2
#: A clock that counts interrupts is steered by changing its tick, by 500 ppm either way.
TICK_STEERING = 1e-3

# A steered clock. Its bounds rest on one of these two rates, which the result prints.

#: On each of two hosts, the kernel lets a daemon correct the rate by 500 ppm and slew by 500 more.
SLEWED_PPM = 2000.0
#: The most by which Linux lets a daemon change its tick. chrony slews by up to 83,333 ppm.
KERNEL_PPM = 100_000.0
#: Neither chrony nor the kernel's PLL takes an offset out in less time.
SLEW_NS = 10**9
#: So an offset that moves by less in that time hints at no more than half of `SLEWED_PPM`.
SLEW_HINT_NS = 10**6
#: A small slew is over before two such seconds can be compared, so this is tried as well.
BRIEF_SLEW_NS = SLEW_NS // 8
#: Across a silence, a crystal's wander and the error of its measured rate add this much.
WANDER_PPM = 100
#: Two-way evidence is cut at a lone jump, so there only more than `adjtime`'s pace is a hint.
ADJTIME_PPM = 600
#: A move of the least delay is no jitter if it is so many times the usual one.
MOVE_OVER_NOISE = 10

# A wrong --hz or --bits. Each of these gives a fault.

#: A rate is steady if so many rows, spread over the evidence, show it...
FEWEST_PROBES, MOST_PROBES = 5, 16
#: ...to within this share of its distance from the stated one.
RATE_SPREAD = 0.05
#: A wrapping counter that jumps by more than its period over this has lost count of its laps.
LAP_SHARE = 16
#: The share of steps between rows that a width must explain. By chance it explains an eighth.
WRAP_AGREEMENT = 0.75
#: A drop in a log is a wrap if, as one, it is at most so many times the longest step forwards.
WRAP_STEPS = 4
#: Events are far from the evidence beyond so many times its span, and beyond this time.
FAR_SPANS, FAR_NS = 10, 600 * 10**9
#: Shorter evidence, such as one read or one burst of them, does not confirm the stated rate.
RATE_SPAN_NS = 10**6
#: A shorter trace does not say when the job ran.
TRACE_SPAN_NS = 10**9

# One clock's offset from the wall clock, which each trace samples for itself.

#: Below this, each trace keeps its own sample.
SAME_OFFSET_NS = 1000
#: A sample that is interrupted errs by less. It is linuxptp's threshold for a first step.
SAMPLING_NS = 20_000
#: An event may be recorded this long before its own time, as one that is scheduled is.
AHEAD_NS = 10**9

# Pairs across two clocks.

#: If more than this share of events repeat a key, the keys are a cycle, and not a few retries.
CYCLE_SHARE = 0.25
