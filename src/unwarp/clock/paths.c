/* Shortest paths through a network of clocks, at many instants. `paths.py` explains them. */
#include <stdint.h>

/*
 * At each instant, lower `values` until none exceeds that of a head plus the cost of the edge
 * to it. `via` gets the edge that last lowered each. An instant with a loop of negative cost
 * never settles, and is marked.
 */
int64_t unwarp_relax(const int64_t *tails, const int64_t *heads, int64_t edges, int64_t clocks,
                     int64_t instants, const double *costs, double *values, int32_t *via,
                     uint8_t *unsettled)
{
    for (int64_t k = 0; k < instants; k++, costs += edges, values += clocks, via += clocks) {
        int changed = 1;
        for (int64_t round = 0; changed && round <= clocks; round++) {
            changed = 0;
            for (int64_t i = 0; i < edges; i++) {
                int64_t e = round % 2 ? edges - 1 - i : i;
                if (values[heads[e]] + costs[e] < values[tails[e]] - 0.25) {
                    values[tails[e]] = values[heads[e]] + costs[e];
                    via[tails[e]] = (int32_t)e;
                    changed = 1;
                }
            }
        }
        unsettled[k] = (uint8_t)changed;
    }
    return 0;
}
