"""What the clock engine and `merge` guess about evidence."""

# A tick that is plain from the values. One that is seen wrongly widens the bounds.

#: So many stamps show a tick, if any number does.
TICK_STAMPS = 4096
#: The odds against a fine clock's giving such stamps by chance.
TICK_ODDS = 10**6
#: With fewer different gaps between them, round stamps may be a timer's, on a fine clock.
TICK_GAPS = 6
#: The kernel's timer interrupts, a real-time clock's, a watch crystal and microseconds, in order.
TICK_HZ = (100, 250, 300, 1000, 1024, 32_768, 10**6)
#: A tick that is no whole number of nanoseconds is rounded at both ends of a gap.
TICK_ROUNDING_NS = 2
#: A clock that counts interrupts is steered by changing its tick, by 500 ppm either way.
TICK_STEERING = 1e-3

# Wrong rows and cuts. The bounds rest on what these decide, and a finding reports it.

#: Evidence that needs a cut or has a wrong row is thinned to a row of each kind in this time. So
#: the counts of rows below stand for a least time too: 96 rows are 48 ms of messages, or more.
ROW_NS = 10**6
#: Rows after a conflict that must agree with the past for it not to be a cut.
CONFLICT_ROWS = 96
#: In those: wrong rows, wrong rows one after another, and conflicts that later rows do not settle.
WRONG_SAMPLES, WRONG_MESSAGES, WRONG_IN_A_ROW, DOUBTFUL_MESSAGES = 2, 12, 5, 2
#: Conflicts so few rows apart are a sharp cut, and so many apart are separate.
CROWDED_ROWS, CLEAR_ROWS = 6, 24
#: The most rows that are searched for as one conflict.
LARGEST_CONFLICT = 8
#: With fewer rows for each cut, it is the limits that are wrong. The search then ends at so many.
ROWS_PER_CUT, HOPELESS_CUTS = 6, 1000
#: Fewer rows between two cuts obey a rate by chance.
ROWS_TO_TEST_A_RATE = 4
#: With more cuts than one slew makes, the limit on rate change is tried at these multiples.
FEW_CUTS, FREER = 2, (4, 16, 64, 256)
#: A good curve may miss by this share of the bounds' width, in this share of the rows.
PLAUSIBLE_SHARE = 0.05

# Jumps that no limit proves, and resets.

#: A jump has lasted if the median of so many points on each side shows it.
LASTING = 5
#: A jump of the least delay is so many times its noise, and one that misorders rows their jitter.
JUMP_OVER_NOISE, JUMP_OVER_JITTER = 30, 100
#: The least delay is taken in so many windows, within these numbers of rows, and needs so many.
WINDOWS, SMALLEST_WINDOW, LARGEST_WINDOW, FEWEST_FLOORS = 24, 10, 120, 8
#: A longer delay is a backlog or a clock's jump. A backlog clears within so many rows.
LONGEST_QUEUE_NS, BACKLOG_ROWS = 10**9, 65_536
#: In usual gaps between rows: a counter that steps back by more is seen to drop, and the true gap
#: at a reset is no longer, even if the reference stepped back.
HIDDEN_GAPS, LONGEST_GAP = 5, 15

# The laps of events, which have only their order.

#: A step back of up to a period, or a reset's drop, over this is a late event.
DISORDER = 8
#: The share of steps that are long or backwards, above which order says nothing.
SHUFFLED = 0.1
#: Events may overhang the evidence by its span over this, and still be its own.
OVERHANG = 10

# The estimate alone.

#: The least delayed of so many rows is a point. The first size that resolves the wander is used.
ONE_WAY_WINDOWS, TWO_WAY_WINDOW = (300, 100, 30, 10), 30
#: On a steady path the spline is a little the better. Further from the sturdier curve, it is wrong.
POLISH_NS = 10_000
#: The spread of so many rows tells how near the floor the best is. So many times the usual spread
#: is congestion, and counts for less.
LOWEST, CONGESTED = 5, 4
#: Shares of the limit on rate change, of which the least that fits sparse evidence is likeliest.
STEADIER = (0, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1)
#: In usual gaps between events: a shorter one is busy time, and a halt is as likely as not.
SUSPECT_GAP, HALT_GAP = 4, 6
#: The claim of a busy tick on the time that halts lost, so that some tick always has one.
BUSY_SHARE = 1e-6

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

# A wrong --hz or --bits. Each of these gives a fault, if it was stated.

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

# A rate or a width that is not stated. Where these do not decide, the job is refused.

#: Two gaps between samples confirm each other. Other rows have a latency, and need more.
FEWEST_SAMPLES = 3
#: The most by which a found rate may be in doubt, as a share. The limits widen by that doubt.
RATE_DOUBT = 0.005
#: More laps between rows are ruled out by a rate that no counter has, by missing the rows so many
#: times as far, or if the slower rate is a round one to within a crystal's usual tolerance.
FASTEST_HZ, RIVAL_MISS, ROUND_PPM = 10**10, 2, 100
#: The odds against the low bits of another run's log lying inside the evidence.
LOW_BITS_ODDS = 3

# Evidence that a job does not name. It is offered, and never used unasked.

#: A key tells this share of its events apart, and the reads of a sample are in order as often.
LEAD_SHARE = 0.75
#: Two keys share so many values, and this share of the fewer.
LEAD_PAIRS, LEAD_OVERLAP = 8, 0.25
#: Their times keep step to within this share, which is five times what a daemon usually slews.
LEAD_RATE = 0.01
#: The tenths of latencies are lopsided by this share. An exponential's are by 0.46.
LEAD_SKEW = 0.25

# Whether two times are on one clock.

#: Each trace samples its clock's offset from the wall clock. Below this, each keeps its own.
SAME_OFFSET_NS = 1000
#: A sample that is interrupted errs by less. It is linuxptp's threshold for a first step.
SAMPLING_NS = 20_000
#: Host times are on another clock if they lie further from the trace, or from their own event.
FAR_FROM_TRACE_NS, FAR_FROM_EVENT_NS = 86_400 * 10**9, 10**9
#: An event may be recorded this long before its own time, as one that is scheduled is.
AHEAD_NS = 10**9

# Pairs across two clocks.

#: If more than this share of events repeat a key, the keys are a cycle, and not a few retries.
CYCLE_SHARE = 0.25
#: So many neighbours judge an offset, and a choice must be so many times better than the next.
RHYTHM_PROBES, RHYTHM_MARGIN = 48, 3
#: A partner is within so many times what nine in ten miss by. One that stalled bounds nothing.
RHYTHM_SCATTERS = 32
