/*
 * The clock engine's smoother: a cubic spline on equal cells, with a penalty on third differences.
 *
 * The penalty's weight is the one under which the points are most likely. Stray points lose weight,
 * and so does the penalty at a real kink. `clock/spline.py` calls it too. It lies here because the
 * recorder must build from its own folder, and it does without libm for the same reason.
 */
#ifndef UNWARP_RECORD_SPLINE_H
#define UNWARP_RECORD_SPLINE_H

#include <stdint.h>

/* `clock/spline.py` mirrors these. */
enum {
    FEWEST_POINTS = 8,  /* fewer get a straight line */
    LONG_GAP = 200,     /* in mean gaps; the equations cannot bridge a longer one in doubles */
    SPLINE_DOUBLES = 16 /* the room to work in, for each point and for eight more */
};

struct spline {
    double stiffness, variance; /* a power of ten; of a point whose weight is 1 */
    double coefficients[];      /* three more than there are cells, and then the room to work in */
};

/*
 * Fit points by rising x, from which a line has been taken. A usual point has a weight of 1.
 * Returns the number of cells between the first and the last, or 0 if rounding left no solution.
 */
int64_t unwarp_spline_fit(const double *x, const double *y, const double *weight, int64_t count,
                          struct spline *spline);

/* Positions count in cells. */
int64_t unwarp_spline_values(const double *coefficients, int64_t cells, const double *position,
                             int64_t count, double *values);

#endif
