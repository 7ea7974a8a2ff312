/* Turn framed records into the events of a batch, or into kdump's lines. */
#include "render.h"

#include "native/records.h"

enum { PREVIEW_BYTES = 64 }; /* of I/O, in the one line that `dump` prints */

/* Begin a line with the pid, the thread and the command. Returns the command. */
static struct bytes say_process(const struct job *job, struct bytes record, bool thread)
{
    struct span span = job->layout->headers[job->frame->header].comm;
    struct bytes comm = before_nul(slice(record, span.at, span.size));
    say_padded(job->text, job->frame->pid, 6, ' ');
    say(job->text, " ");
    if (thread) {
        say_padded(job->text, job->frame->thread, 6, ' ');
        say(job->text, " ");
    }
    int64_t begin = job->text->used;
    say_visible(job->text, comm);
    pad(job->text, begin + 8 - job->text->used);
    say(job->text, " ");
    return comm;
}

/* Write each record's context, payload and line to `out`, and point its event there. `line` is
 * scratch as large as `out`. Returns the bytes needed: past `capacity`, call again with more. */
int64_t unwarp_ktrace_repack(const struct layout *layout, const struct names *names,
                             const uint8_t *data, int64_t size, int64_t base,
                             const struct frame *frames, int64_t count, struct event *events,
                             uint8_t *line, uint8_t *out, int64_t capacity)
{
    const struct bytes window = {data, size, layout->big_endian};
    const struct header *usual = &layout->headers[0];
    struct sink fields = {out, capacity, 0};
    for (int64_t i = 0; i < count; i++) {
        struct sink text = {line, capacity, 0};
        struct job job = {layout, names, &frames[i], {0}, &fields, &text, true, PREVIEW_BYTES};
        int64_t begin = fields.used;
        struct bytes record = record_of(layout, window, base, &frames[i], &job.payload);
        put_integer(&fields, frames[i].pid, 4);
        if (usual->thread.size)
            put_integer(&fields, frames[i].thread, 4);
        put_string(&fields, say_process(&job, record, usual->thread.size));
        if (usual->cpu.size)
            put_integer(&fields, frames[i].cpu, 4);
        unwarp_ktrace_decode(&job);
        put_string(&fields, (struct bytes){line, text.used, false});
        events[i].start = 8 * (uint64_t)begin;
        events[i].size_bits = 8 * (uint32_t)(fields.used - begin);
    }
    return fields.used;
}

struct style {
    int64_t absolute, elapsed, relative, thread, data_limit;
    int64_t first_ns, previous_ns; /* of the lines printed so far */
};

static void say_time(struct sink *text, int64_t ns, int tick_ns)
{
    int64_t magnitude = ns < 0 ? -ns : ns;
    say_number(text, ns < 0 ? "-" : "", magnitude / SECOND, ".");
    say_padded(text, magnitude % SECOND / tick_ns, tick_ns == 1 ? 9 : 6, '0');
    say(text, " ");
}

/* Write kdump's lines to `out`. Returns the bytes needed, as above. */
int64_t unwarp_ktrace_list(const struct layout *layout, const struct names *names,
                           const uint8_t *data, int64_t size, int64_t base,
                           const struct frame *frames, int64_t count, const struct style *style,
                           uint8_t *out, int64_t capacity)
{
    const struct bytes window = {data, size, layout->big_endian};
    struct sink fields = {NULL, 0, 0}, text = {out, capacity, 0};
    for (int64_t i = 0; i < count; i++) {
        struct job job = {layout, names, &frames[i], {0}, &fields, &text, false, style->data_limit};
        struct bytes record = record_of(layout, window, base, &frames[i], &job.payload);
        int tick_ns = layout->headers[frames[i].header].tick_ns;
        int64_t time_ns = frames[i].time_ns;
        say_process(&job, record, style->thread);
        if (style->absolute)
            say_time(&text, time_ns, tick_ns);
        if (style->elapsed)
            say_time(&text, time_ns - style->first_ns, tick_ns);
        if (style->relative)
            say_time(&text, time_ns - (i ? frames[i - 1].time_ns : style->previous_ns), tick_ns);
        unwarp_ktrace_decode(&job);
        say(&text, "\n");
    }
    return text.used;
}
