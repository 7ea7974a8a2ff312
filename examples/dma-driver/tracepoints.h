/* The driver's ordinary LTTng-UST tracepoints. */
#undef TRACEPOINT_PROVIDER
#define TRACEPOINT_PROVIDER app
#undef TRACEPOINT_INCLUDE
#define TRACEPOINT_INCLUDE "./tracepoints.h"

#if !defined(TRACEPOINTS_H) || defined(TRACEPOINT_HEADER_MULTI_READ)
#define TRACEPOINTS_H

#include <lttng/tracepoint.h>

TRACEPOINT_EVENT(app, submit, TP_ARGS(uint32_t, id), TP_FIELDS(ctf_integer(uint32_t, id, id)))
TRACEPOINT_EVENT(app, complete, TP_ARGS(uint32_t, id), TP_FIELDS(ctf_integer(uint32_t, id, id)))

#endif

#include <lttng/tracepoint-event.h>
