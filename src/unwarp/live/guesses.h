/* What the live clock guesses. Capitals in brackets name the same in `guesses/evidence.py`. */
#ifndef UNWARP_LIVE_GUESSES_H
#define UNWARP_LIVE_GUESSES_H

/* The default limits of `clock/limits.py`, and a daemon's [SLEWED_PPM, KERNEL_PPM]. */
#define CRYSTAL_PPM 500.0
#define CRYSTAL_PPB_S 10000.0
#define SLEWED_PPM 2000.0
#define KERNEL_PPM 100000.0

/* No daemon takes an offset out in less time, so this tells a step from a slew [SLEW_NS]. */
#define SLEW_NS 1e9
/* One-way rows have shifted if so many, for that long, all miss by this much [SLEW_HINT_NS]. */
#define SHIFTED_ROWS 30
#define SHIFT_NS 1e6
/* A longer delay is a backlog, which keeps its order, or a reset [LONGEST_QUEUE_NS]. */
#define LONGEST_QUEUE_NS 1e9
/* A reading so long before the first sample may as well follow a reset that none has shown yet. */
#define PREHISTORY_NS 60e9
/* Of two runs that hold a reading, one is meant if it is this much nearer, and by this factor. */
#define RIVAL_NS 1e9
#define RIVAL_FACTOR 4

/* The rest affects the estimate alone. `bench/live_clock.py` scores it. */

/* A point is the quickest of the rows in this time at least [ROW_NS], and of so many messages. */
#define POINT_NS 1e6
#define ONE_WAY_ROWS 300
#define TWO_WAY_ROWS 30
/* One that is so many times wider than usual waits for better rows, but no longer than this. */
#define SLOW_POINT 2
#define PATIENCE_NS 16e9
/* Even the quickest point is in doubt by these shares of the widths' spread, and of its width. */
#define SPREAD_SHARE 0.3
#define WIDTH_SHARE 0.02
/* A curve is judged by how it foretold about so many points. */
#define JUDGED_POINTS 6
/* A point that is missed by so many times the usual follows a kink. */
#define KINK_MISSES 8

#endif
