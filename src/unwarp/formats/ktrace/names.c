/* Choose the name of each call and return, by its process's ABI and the call's arguments. */
#include "render.h"

enum { PIDS = 1 << 20 }; /* more than any system has, so a larger argument is no pid */

static void settle_meaning(const struct layout *layout, struct names *names, int32_t number,
                           struct bytes call)
{
    int word;
    struct bytes arguments = arguments_of(layout, call, &word);
    int64_t count = arguments.size / word, first = signed_at(arguments, 0, word);
    bool address = first >= PIDS || first <= -PIDS, seen = false;
    for (int i = 0; i < names->meaning_count; i++) {
        const struct meaning *meaning = &names->meanings[i];
        if (meaning->number != number)
            continue;
        if (!seen)
            names->calls[number] = 0;
        seen = true;
        if (count >= meaning->fewest && count <= meaning->most &&
            (meaning->address < 0 || meaning->address == address))
            names->calls[number] = meaning->name;
    }
}

/* Name the calls and returns of processes that use the system's own table. `processes` holds
 * PIDS bytes, and with `names` carries what was learnt from one call to the next. */
int64_t unwarp_ktrace_name(const struct layout *layout, struct names *names, uint8_t *processes,
                           const uint8_t *data, int64_t size, int64_t base, struct frame *frames,
                           int64_t count)
{
    enum { FOREIGN_NOW = 1, FOREIGN_AT_CALL = 2 };
    const struct bytes window = {data, size, layout->big_endian};
    for (struct frame *frame = frames; frame < frames + count; frame++) {
        struct bytes payload;
        record_of(layout, window, base, frame, &payload);
        uint8_t *process = &processes[frame->pid & (PIDS - 1)];
        if (frame->kind == KIND_ABI_NAME || frame->kind == KIND_ABI_FLAGS) {
            bool native = frame->kind == KIND_ABI_FLAGS ? (unsigned_at(payload, 0, 4) & 0xff) == 9
                          : starts_with(payload, layout->system == NETBSD ? "netbsd" : "native");
            *process = (*process & FOREIGN_AT_CALL) | (native ? 0 : FOREIGN_NOW);
        } else if (frame->kind == KIND_CALL) {
            *process = *process & FOREIGN_NOW ? FOREIGN_NOW | FOREIGN_AT_CALL : 0;
        }
        /* The return of an execve belongs to the table that the call was made in. */
        if (*process & (frame->code == EXECVE ? FOREIGN_AT_CALL : FOREIGN_NOW | FOREIGN_AT_CALL)) {
            frame->flags |= FRAME_FOREIGN;
        } else if (frame->code >= 0 && frame->code < CALLS) {
            if (frame->kind == KIND_CALL)
                settle_meaning(layout, names, frame->code, payload);
            frame->name = names->calls[frame->code];
        }
    }
    return count;
}
