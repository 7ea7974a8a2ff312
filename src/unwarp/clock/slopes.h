/* Limits on reference time as a function of ticks, and arithmetic that rounds outwards. */
#ifndef UNWARP_SLOPES_H
#define UNWARP_SLOPES_H

#include <math.h>
#include <stdint.h>

#define OPEN_EARLY INT64_MIN
#define OPEN_LATE INT64_MAX

/* `clock/limits.py` mirrors it. */
struct slopes {
    double nominal, least, most, bend;
};

/* Covers the rounding of a few operations on doubles, as a share of the largest operand. */
#define ROUNDING 1e-15

static inline double lesser(double a, double b) { return b < a ? b : a; }
static inline double greater(double a, double b) { return b > a ? b : a; }

/* a - b, subtracted as integers so that large times keep their low digits. */
static inline double minus(int64_t a, int64_t b)
{
    int64_t difference;
    return __builtin_sub_overflow(a, b, &difference) ? (double)a - (double)b : (double)difference;
}

/* base + offset, rounded down. A result out of range becomes an open side. */
static inline int64_t plus_floor(int64_t base, double offset)
{
    if (!(fabs(offset) < 9e18))
        return offset > 0 ? OPEN_LATE : OPEN_EARLY;
    int64_t whole = (int64_t)offset, sum;
    whole -= (double)whole > offset;
    if (__builtin_add_overflow(base, whole, &sum))
        return offset > 0 ? OPEN_LATE : OPEN_EARLY;
    return sum;
}

/* base + offset, rounded up: ~x is -x - 1, which also swaps the two open sides. */
static inline int64_t plus_ceiling(int64_t base, double offset)
{
    return ~plus_floor(~base, -offset);
}

#endif
