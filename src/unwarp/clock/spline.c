/* A cubic spline on equal cells, fitted with a penalty on third differences. */
#include <math.h>
#include <stdint.h>
#include <string.h>

enum { BAND = 4 };

/* One row of the normal equations. `spline.py` mirrors its size. */
struct equation {
    double band[BAND]; /* the diagonal, then the entries below it */
    double side;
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

/* Add up the normal equations of values at positions, which count in cells. */
int64_t unwarp_spline_gather(const double *position, const double *weight, const double *value,
                             int64_t count, int64_t cells, struct equation *equations)
{
    memset(equations, 0, (size_t)(cells + 3) * sizeof *equations);
    for (int64_t i = 0; i < count; i++) {
        double b[BAND];
        struct equation *e = equations + basis(position[i], cells, b);
        for (int row = 0; row < BAND; row++) {
            double weighted = weight[i] * b[row];
            for (int column = row; column < BAND; column++)
                e[row].band[column - row] += weighted * b[column];
            e[row].side += weighted * value[i];
        }
    }
    return 0;
}

/*
 * Add each cell's penalty, and solve in place by banded Cholesky (L D L^T). The diagonal then
 * holds D, and the side holds the coefficients. Returns 0 if rounding left no solution.
 */
int64_t unwarp_spline_solve(struct equation *e, int64_t cells, const double *penalty)
{
    static const double third[BAND] = {-1, 3, -3, 1};
    int64_t size = cells + 3;
    for (int64_t i = 0; i < cells; i++)
        for (int row = 0; row < BAND; row++)
            for (int column = row; column < BAND; column++)
                e[i + row].band[column - row] += penalty[i] * third[row] * third[column];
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
