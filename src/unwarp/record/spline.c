#include "spline.h"

#include <string.h>

enum {
    BAND = 4,
    SOFTEST = -12, /* in half powers of ten */
    STIFFEST = 16,
    TRIAL_POINTS = 20000, /* the stiffness of a longer series is chosen on a part of it */
    COARSER = 6,
    ROUNDS = 8,
    STRAY_SIGMAS = 3, /* a point so far from the curve is a stray... */
    KINK_SIGMAS = 2,  /* ...and a turn so sharp is a kink */
};

/* One row of the normal equations. */
struct equation {
    double band[BAND]; /* the diagonal, then the entries below it */
    double side;
};

/* One set of points on cells, with its last solution. */
struct problem {
    const double *y, *prior;
    int64_t count, cells;
    double *position, *weight, *residual, *give, *coefficients;
    struct equation *gathered, *solved;
    int stiffness;
    double variance;
};

static inline int64_t basis(double position, int64_t cells, double weights[BAND])
{
    int64_t cell = position < 1 ? 0 : position < (double)cells ? (int64_t)position : cells - 1;
    double t = position - (double)cell, s = 1 - t;
    weights[0] = s * s * s / 6;
    weights[1] = (4 - t * t * (6 - 3 * t)) / 6;
    weights[2] = (4 - s * s * (6 - 3 * s)) / 6;
    weights[3] = t * t * t / 6;
    return cell;
}

static void gather(struct problem *p)
{
    memset(p->gathered, 0, (size_t)(p->cells + 3) * sizeof *p->gathered);
    for (int64_t i = 0; i < p->count; i++) {
        double b[BAND];
        struct equation *e = p->gathered + basis(p->position[i], p->cells, b);
        for (int row = 0; row < BAND; row++) {
            double weighted = p->weight[i] * b[row];
            for (int column = row; column < BAND; column++)
                e[row].band[column - row] += weighted * b[column];
            e[row].side += weighted * p->y[i];
        }
    }
}

/*
 * Add each cell's penalty, and solve in place by banded Cholesky (L D L^T). The diagonal then
 * holds D, and the side holds the coefficients. Returns 0 if rounding left no solution.
 */
static int factorise(struct equation *e, int64_t cells, double penalty, const double *give)
{
    static const double third[BAND] = {-1, 3, -3, 1};
    int64_t size = cells + 3;
    for (int64_t i = 0; i < cells; i++)
        for (int row = 0; row < BAND; row++)
            for (int column = row; column < BAND; column++)
                e[i + row].band[column - row] += penalty * give[i] * third[row] * third[column];
    for (int64_t i = 0; i < size; i++) {
        if (!(e[i].band[0] > 0))
            return 0;
        double inverse = 1 / e[i].band[0];
        for (int row = 1; row < BAND && i + row < size; row++) {
            double factor = e[i].band[row] * inverse;
            for (int column = row; column < BAND; column++)
                e[i + row].band[column - row] -= factor * e[i].band[column];
            e[i + row].side -= factor * e[i].side;
        }
    }
    for (int64_t i = size - 1; i >= 0; i--) {
        for (int row = 1; row < BAND && i + row < size; row++)
            e[i].side -= e[i].band[row] * e[i + row].side;
        e[i].side /= e[i].band[0];
    }
    return 1;
}

int64_t unwarp_spline_values(const double *coefficients, int64_t cells, const double *position,
                             int64_t count, double *values)
{
    for (int64_t i = 0; i < count; i++) {
        double b[BAND];
        const double *c = coefficients + basis(position[i], cells, b);
        values[i] = b[0] * c[0] + b[1] * c[1] + b[2] * c[2] + b[3] * c[3];
    }
    return 0;
}

static double penalty_of(int stiffness)
{
    double power = stiffness % 2 ? 3.1622776601683795 : 1;
    for (int left = stiffness < 0 ? -stiffness : stiffness; left > 1; left -= 2)
        power *= 10;
    return stiffness < 0 ? 1 / power : power;
}

/* Of a positive number: its exponent, and a series for the rest. */
static double logarithm(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    double exponent = (double)(bits >> 52) - 1023, sum = 0;
    bits = (bits << 12 >> 12) | UINT64_C(1023) << 52;
    memcpy(&value, &bits, sizeof bits);
    double ratio = (value - 1) / (value + 1);
    for (int odd = 31; odd > 0; odd -= 2)
        sum = sum * ratio * ratio + 1.0 / odd;
    return exponent * 0.6931471805599453 + 2 * ratio * sum;
}

static double turn(const double *c) { return c[3] - 3 * c[2] + 3 * c[1] - c[0]; }

/* `cost` is minus twice the logarithm of the marginal likelihood, less a constant. */
static int solve(struct problem *p, int stiffness, double *cost)
{
    double penalty = penalty_of(stiffness), misfit = 0, product = 1;
    memcpy(p->solved, p->gathered, (size_t)(p->cells + 3) * sizeof *p->solved);
    if (!factorise(p->solved, p->cells, penalty, p->give))
        return 0;
    *cost = -(double)p->cells * logarithm(penalty);
    for (int64_t i = 0; i < p->cells + 3; i++) {
        p->coefficients[i] = p->solved[i].side;
        product *= p->solved[i].band[0];
        if (product > 1e100 || product < 1e-100)
            *cost += logarithm(product), product = 1;
    }
    unwarp_spline_values(p->coefficients, p->cells, p->position, p->count, p->residual);
    for (int64_t i = 0; i < p->count; i++) {
        p->residual[i] -= p->y[i];
        misfit += p->weight[i] * p->residual[i] * p->residual[i];
    }
    for (int64_t i = 0; i < p->cells; i++)
        misfit += penalty * p->give[i] * turn(p->coefficients + i) * turn(p->coefficients + i);
    double freedom = (double)(p->count - 3);
    p->variance = misfit > 1e-6 * freedom ? misfit / freedom : 1e-6;
    p->stiffness = stiffness;
    *cost += logarithm(product) + freedom * logarithm(p->variance);
    return 1;
}

/* Leave the likeliest of some solutions. If there is none, the last one stays. */
static int choose(struct problem *p, int first, int last, int step)
{
    int best = 0, is_found = 0;
    double least = 0, cost;
    for (int each = first < SOFTEST ? SOFTEST : first; each <= last && each <= STIFFEST;
         each += step)
        if (solve(p, each, &cost) && (!is_found || cost < least))
            best = each, least = cost, is_found = 1;
    return is_found && (best == p->stiffness || solve(p, best, &cost));
}

/* Give both the noise and the curve's turns heavy tails, by reweighting. */
static void refine(struct problem *p, int rounds, int reach)
{
    while (rounds--) {
        double stray = 1 / (STRAY_SIGMAS * STRAY_SIGMAS * p->variance);
        double kink = penalty_of(p->stiffness) / (KINK_SIGMAS * KINK_SIGMAS * p->variance);
        for (int64_t i = 0; i < p->count; i++) {
            double excess = p->prior[i] * p->residual[i] * p->residual[i] * stray;
            p->weight[i] = p->prior[i] / (excess > 1 ? excess : 1);
        }
        for (int64_t i = 0; i < p->cells; i++) {
            double excess = turn(p->coefficients + i) * turn(p->coefficients + i) * kink;
            p->give[i] = 1 / (excess > 1 ? excess : 1);
        }
        gather(p);
        choose(p, p->stiffness - reach, p->stiffness + reach, 1);
    }
}

/* Set up the equations for some of the points, on cells of about this width. */
static void pose(struct problem *p, const double *x, const double *y, const double *prior,
                 int64_t count, double width)
{
    double span = x[count - 1] - x[0], cells = span / width;
    p->y = y, p->prior = prior, p->count = count;
    p->cells = cells < 4 ? 4 : (int64_t)(cells + 0.5);
    p->cells -= p->cells % 2 && (double)p->cells - cells == 0.5;
    for (int64_t i = 0; i < count; i++) {
        p->position[i] = (x[i] - x[0]) / (span / (double)p->cells);
        p->weight[i] = prior[i];
    }
    for (int64_t i = 0; i < p->cells; i++)
        p->give[i] = 1;
    gather(p);
}

int64_t unwarp_spline_fit(const double *x, const double *y, const double *weight, int64_t count,
                          struct spline *spline)
{
    int64_t room = count + 7;
    double *at = spline->coefficients, width = (x[count - 1] - x[0]) / (double)count;
    struct problem p = {.coefficients = at,
                        .position = at + room,
                        .weight = at + 2 * room,
                        .residual = at + 3 * room,
                        .give = at + 4 * room,
                        .gathered = (struct equation *)(at + 5 * room),
                        .solved = (struct equation *)(at + 10 * room)};
    /* Widen the cells while even the stiffest curve on them is too supple. */
    for (int64_t tried = TRIAL_POINTS;; width *= COARSER, tried *= 2) {
        int64_t first = (count - tried) / 2;
        if (tried < count && x[first + tried - 1] > x[first])
            pose(&p, x + first, y + first, weight + first, tried, width);
        else
            pose(&p, x, y, weight, count, width);
        if (!choose(&p, SOFTEST, STIFFEST, 2))
            return 0;
        if (p.stiffness < STIFFEST - 2 || p.cells < 4 * COARSER)
            break;
    }
    refine(&p, ROUNDS, 1);
    if (p.count < count) {
        pose(&p, x, y, weight, count, width);
        if (!choose(&p, p.stiffness, p.stiffness, 1))
            return 0;
        refine(&p, ROUNDS / 2, 0);
    }
    spline->stiffness = p.stiffness / 2.0;
    spline->variance = p.variance;
    return p.cells;
}
