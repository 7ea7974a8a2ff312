"""What is guessed about kernels and the traces that they write."""

from unwarp.time import SECOND

#: No machine has been up for 31 years, so a later stamp is a date.
DATE_NS = 10**9 * SECOND
#: 1973. A machine without a calendar starts earlier, and no listing's relative time is longer.
USUAL_DATE_NS = 10**8 * SECOND

# The order of ktrace's records. Within these, a step back is the kernel's way of writing.

#: Building two records takes microseconds.
LONGEST_EMUL_NS = 10**6
#: A writer may be preempted, or wait for the disk.
LONGEST_RACE_NS = 10**7

# A ktrace file's layout. `frames.c` gives each record points of evidence.

#: The points of a record with a fitting payload, or with a usual time.
PLAUSIBLE_POINTS = 6
#: The points of a record that ends where the next one, or the file, does.
CHAINED_POINTS = 8
#: Neighbours further apart are taken for chance.
NEIGHBOURS_NS = 86_400 * SECOND
#: Other binary data does not yield so many plausible neighbours, whatever their dates.
MANY_NEIGHBOURS = 16

# kdump's only column is that of -E if it mostly grows, where that of -R wanders.

ELAPSED_LINES, ELAPSED_SHARE = 20, 0.9

# Skew between CPUs, from Linux's scheduler. A missing event can imitate one case of it.

#: So many cases between two CPUs make a fault.
SKEW_CASES = 3
#: Late wake-ups count if there is one for so many runs whose wake-up never turns up.
UNEXPLAINED_PER_CASE = 4
#: Fewer cases are worth a doubt if there is one in so many wake-ups,
WAKEUPS_PER_DOUBT = 10
#: and double wake-ups count if there is one in so many.
WAKEUPS_PER_DOUBLE = 100
#: An idle CPU can take this long to leave a shallow sleep state.
IDLE_EXIT_NS = 100_000
#: A task's first run may have been woken before the trace began, so as many cases are ignored.
LINKS_TO_TRUST = 3
#: On a CPU that is ahead, a task's runs trail its wake-ups, so spare ones are kept. Needless ones
#: would hide skew for ever, so they expire after so many runs.
RUNS_TO_EXPIRE = 16
#: A pid is not given out again sooner: that takes 32,768 forks or more.
PID_REUSE_NS = SECOND
#: Skew longer than a task's cycle comes to light a cycle at a time. `fix` looks so many times.
SKEW_ROUNDS = 64
