#undef TRACEPOINT_PROVIDER
#define TRACEPOINT_PROVIDER bench
#undef TRACEPOINT_INCLUDE
#define TRACEPOINT_INCLUDE "./tracepoints.h"

#if !defined(TRACEPOINTS_H) || defined(TRACEPOINT_HEADER_MULTI_READ)
#define TRACEPOINTS_H

#include <lttng/tracepoint.h>

TRACEPOINT_EVENT(bench, pair, TP_ARGS(uint32_t, id, uint64_t, value),
                 TP_FIELDS(ctf_integer(uint32_t, id, id) ctf_integer(uint64_t, value, value)))

#endif

#include <lttng/tracepoint-event.h>
