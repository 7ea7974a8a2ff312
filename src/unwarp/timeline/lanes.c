/* Put each slice on the first lane of its track in which it nests. See `lanes.py`. */
#include <stdint.h>

enum { LANES = 1024, NONE = -1 }; /* the last lane takes whatever is left */

/* `order` goes through the slices track by track, each by begin, and longer ones first. */
int64_t unwarp_lanes(const int64_t *order, int64_t count, const int64_t *tracks,
                            const int64_t *begins, const int64_t *ends, int64_t *below,
                            int64_t *lanes)
{
    int64_t tops[LANES], used = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t slice = order[i], lane = 0;
        if (i && tracks[slice] != tracks[order[i - 1]])
            used = 0;
        for (;; lane++) {
            if (lane == used)
                tops[used++] = NONE;
            while (tops[lane] != NONE && ends[tops[lane]] <= begins[slice])
                tops[lane] = below[tops[lane]];
            if (tops[lane] == NONE || ends[tops[lane]] >= ends[slice] || lane == LANES - 1)
                break;
        }
        below[slice] = tops[lane], tops[lane] = slice, lanes[slice] = lane;
    }
    return 0;
}
