/* Weighted least squares in which each equation holds three unknowns that lie close together. */
#include <math.h>
#include <stdint.h>
#include <string.h>

enum { TERMS = 3 };

/* `floors.py` mirrors it. */
struct equation {
    double unknown[TERMS], factor[TERMS], target, sigma;
};

/*
 * Solve by banded Cholesky (L D L^T). `normal` is room for `width` entries for each unknown, from the
 * diagonal down. `solution` and `cost` start as zeros. The cost is minus twice the logarithm
 * of the marginal likelihood, less a constant. Returns 0 if rounding left no solution.
 */
int64_t unwarp_least_squares(const struct equation *equations, int64_t count, double *normal,
                             int64_t width, double *solution, int64_t size, double *cost)
{
    memset(normal, 0, (size_t)(size * width) * sizeof *normal);
    for (const struct equation *e = equations; e < equations + count; e++)
        for (int a = 0; a < TERMS; a++) {
            int64_t row = (int64_t)e->unknown[a];
            double weighted = e->factor[a] / (e->sigma * e->sigma);
            solution[row] += weighted * e->target;
            for (int b = 0; b < TERMS; b++)
                if (e->unknown[b] >= e->unknown[a])
                    normal[row * width + (int64_t)e->unknown[b] - row] += weighted * e->factor[b];
        }
    for (int64_t i = 0; i < size; i++)
        normal[i * width] *= 1 + 1e-14; /* what rounding cannot decide stays as it is */
    for (int64_t i = 0; i < size; i++) {
        const double *band = normal + i * width;
        if (!(band[0] > 0))
            return 0;
        *cost += log(band[0]);
        int64_t used = width;
        while (band[used - 1] == 0)
            used--;
        for (int64_t row = 1; row < used && i + row < size; row++) {
            if (band[row] == 0)
                continue;
            double share = band[row] / band[0];
            for (int64_t column = row; column < used; column++)
                normal[(i + row) * width + column - row] -= share * band[column];
            solution[i + row] -= share * solution[i];
        }
    }
    for (int64_t i = size - 1; i >= 0; i--) {
        for (int64_t row = 1; row < width && i + row < size; row++)
            solution[i] -= normal[i * width + row] * solution[i + row];
        solution[i] /= normal[i * width];
    }
    for (const struct equation *e = equations; e < equations + count; e++) {
        double miss = e->target;
        for (int a = 0; a < TERMS; a++)
            miss -= e->factor[a] * solution[(int64_t)e->unknown[a]];
        *cost += miss * miss / (e->sigma * e->sigma) + 2 * log(e->sigma);
    }
    return 1;
}
