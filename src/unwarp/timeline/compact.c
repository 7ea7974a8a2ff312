/* Move scattered events into one block of memory. See `compact.py`. */
#include <stdint.h>
#include <string.h>

/* The caller has checked that each piece lies inside its packet, and fits in `out`. */
int64_t unwarp_gather(const uint64_t *addresses, const uint64_t *sizes, const uint64_t *targets,
                      int64_t count, uint8_t *out)
{
    for (int64_t i = 0; i < count; i++)
        if (sizes[i])
            memcpy(out + targets[i], (const void *)(uintptr_t)addresses[i], sizes[i]);
    return 0;
}
