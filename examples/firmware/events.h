/* The one declaration of the events. The capture carries it, so nothing else describes them. */
#include <unwarp_tiny.h>

#define EVENTS(EVENT)                 \
    EVENT(boot, (string, version))    \
    EVENT(tick)                       \
    EVENT(request, (u8, id))          \
    EVENT(reply, (u8, id), (u32, sum))

UNWARP_TINY_EVENTS(EVENTS)
