"""What `check` and `fix` guess about a time that steps back, falls or wraps.

A gap is the time between two neighbouring events. A stream's usual gap is the one that nine in
ten stay within. A constant that counts events is the size of a sample, never a time.
"""

from fractions import Fraction

from unwarp.time import SECOND

#: So many usual gaps are a silence. A Poisson stream has one in 10^16 gaps.
SILENCE_GAPS = 16
#: The events that show a pace, and the fewest that do.
PACE_EVENTS, FEWEST_FOR_PACE = 256, 32

# Records that were stored out of order.

#: An interrupt or a preemption delays a record by less, and a daemon seldom steps by less.
RACE_NS = 1_000_000
#: So many records can cut in before a delayed one.
FEW_EVENTS = 4
#: Two times lie together if they are within this part of the step between them.
NEAR_PARTS = 8
#: A jump that a stream's own silences give more often than this does not mirror a step.
MIRROR_CHANCE = 0.02
#: The ends of a ring buffer meet within this part of the time that it holds.
RING_PARTS = 32
#: No clock is stepped once in so many events, again and again.
JUMBLE_EVENTS = 16
#: A stamp is stray if it is this far off, and so many times the middle half of those around it.
STRAY_NS, STRAY_SPREADS = 10 * SECOND, 8
#: A guess may not reorder more of a trace: if it is wrong, the copy is worse than the input.
MOST_REORDERED = 0.5

# A clock that was stepped.

#: So many events on each side show that a step lasts.
LASTING_EVENTS = 16
#: Fewer do, if it is so many usual gaps long: no record is delayed that much.
LEAP_EVENTS, LEAP_GAPS = 3, 1000
#: A run whose pace is so many times another's has a source of its own. Bursts vary by less.
OTHER_PACE = 3
#: Two sources that are stored in turns fall about one fall apart, and less than this many.
TURNS_APART = Fraction(3, 2)

# A counter that wrapped.

#: In a sawtooth this share of the steps back cross such a part of all the time, which its events
#: fill evenly. Of the steps between shuffled records, 44% do.
LAP_SHARE, LAP_PARTS = 0.8, 3
#: The gap across a wrap is within so many times the scatter of the others.
SCATTERS = 8
#: A silence of so many usual gaps at a stated wrap may as well be a reset, or hold more laps.
WRAP_SILENCE_GAPS = 64
#: A period is recognised if a fall of any size would fit one less often than this.
PERIOD_CHANCE = 1 / 32
#: The same for one fall that lands far from zero, as nearly every stepped clock's does.
LONE_PERIOD_CHANCE = 1e-3
#: The widths of hardware counters. Any will do once the stamps show the rate.
COUNTER_BITS = (16, 24, 32)
#: Their rates besides whole MHz: kernel ticks, a watch crystal, the PC's timers, and the crystals
#: of serial ports, audio, phones and Ethernet.
COUNTER_HZ: tuple[int | Fraction, ...] = (
    *(100, 1_000, 10_000, 32_768, 100_000),
    *(1_193_182, 3_579_545, 14_318_000, 14_318_180, Fraction(315_000_000, 22)),
    *(7_372_800, 11_059_200, 14_745_600, 12_288_000, 24_576_000),
    *(19_200_000, 38_400_000, 62_500_000, 156_250_000),
)
FASTEST_MHZ = 1000
#: Stamps show a rate if a fine clock would put all their gaps on its ticks less often than this.
RATE_CHANCE = 1e-9

# Narrow stamps, on which a step back and a silence of almost a period leave the same bits.
# Each chance is that of a healthy stream's having a silence that ends as near to a period.

#: Below it, a step back is no guess.
BEYOND_CHANCE = 1e-4
#: Below these it is a step back if it is as short as a race, and perhaps one.
SURELY_BACK, PERHAPS_BACK = 4e-3, 2e-2
#: Both, in a stream that has other gaps of this part of a period, and so has silences.
BACK_IF_SPARSE, SPARSE_PARTS = 1e-3, 8
#: Perhaps one, though the next full clock value has room for the silence.
PERHAPS_BACK_IN_BOUNDS = 2.5e-4
#: A time is whole periods from another if it is within this part of a period.
WHOLE_PARTS = 32
#: The survey looks closer at a gap that is within this part.
SUSPECT_PARTS = 8192
#: The chance below which silences that end just after zero are a counter that started again.
RESTART_CHANCE = 1e-3
#: The chance below which a packet that ends whole periods after its last event has lost them,
#: though its tracer can write a full stamp.
WHOLE_END_CHANCE = 1e-3
#: A packet with so many events has a pace.
BUSY_EVENTS = 8

# What a CTF packet says of itself.

#: A ring buffer's packets overlap while a writer is preempted, which takes far less.
OVERLAP_NS = SECOND
#: A running count that is read in a race is back on course within so many packets.
GLITCH_PACKETS = 8
