/* LTTng stamps an event when it is traced, so a device's own time goes in its fields. */
#undef TRACEPOINT_PROVIDER
#define TRACEPOINT_PROVIDER app
#undef TRACEPOINT_INCLUDE
#define TRACEPOINT_INCLUDE "./tracepoints.h"

#if !defined(TRACEPOINTS_H) || defined(TRACEPOINT_HEADER_MULTI_READ)
#define TRACEPOINTS_H

#include <lttng/tracepoint.h>
#include <unwarp_live.h>

TRACEPOINT_EVENT_CLASS(app, on_host, TP_ARGS(uint32_t, id), TP_FIELDS(ctf_integer(uint32_t, id, id)))
TRACEPOINT_EVENT_INSTANCE(app, on_host, submit, TP_ARGS(uint32_t, id))
TRACEPOINT_EVENT_INSTANCE(app, on_host, complete, TP_ARGS(uint32_t, id))

TRACEPOINT_EVENT_CLASS(app, on_device, TP_ARGS(uint32_t, id, struct unwarp_live_time, when),
                       TP_FIELDS(ctf_integer(uint32_t, id, id)
                                 ctf_integer(int64_t, at_ns, when.time_ns)
                                 ctf_integer(int64_t, from_ns, when.earliest_ns)
                                 ctf_integer(int64_t, until_ns, when.latest_ns)))
TRACEPOINT_EVENT_INSTANCE(app, on_device, dma_start,
                          TP_ARGS(uint32_t, id, struct unwarp_live_time, when))
TRACEPOINT_EVENT_INSTANCE(app, on_device, dma_done,
                          TP_ARGS(uint32_t, id, struct unwarp_live_time, when))

#endif

#include <lttng/tracepoint-event.h>
