"""What is guessed about text logs."""

from unwarp.time import SECOND

#: A thread stamps a line and writes it some time slices later at worst. The usual daemons do not
#: step a clock by less than this.
DISORDER_NS = SECOND // 10
#: The journal reads its two clocks one after the other, so as much may pass between them.
JOURNAL_STEP_NS = DISORDER_NS
#: Differences of times fall at about every second line, and times at hardly any.
DELTA_FALLS = 0.25
#: FreeRTOS's usual ticks, of which ESP-IDF's default comes first. One is taken if half of so many
#: gaps are multiples of it: those before the scheduler starts are not.
RTOS_TICKS_NS, RTOS_GAPS = (SECOND // 100, SECOND // 200, SECOND // 250, SECOND // 500), 64
#: A last line without an ending is compared with so many before it, to tell whether it was cut.
RECENT_LINES = 32
#: A serial line gives a stray byte when its device resets. So many in one line may hide another.
NOISE_BYTES = 3
