/* Answers one-byte requests, and traces to a second UART. A request of 0 ends it. */
#include "board.h"
#include "events.h"

static uint32_t ring[1024];
static struct unwarp_tiny tracer;
static volatile uint8_t pending, is_ending;

static const struct unwarp_tiny_options options = {
    .events = UNWARP_TINY_DESCRIBE(EVENTS),
    .ring = ring,
    .ring_bytes = sizeof ring,
    .read_counter = read_timer,
    .counter_hz = BOARD_HZ,
    .counter_bits = 32,
    .lock = mask_interrupts,
    .unlock = restore_interrupts,
    .send = write_trace_uart,
    .packet_bytes = 256,
};

/* These events also read the counter far more often than its wraps need. */
void on_systick(void) { UNWARP_TINY_EMIT(&tracer, tick); }

void on_command(void)
{
    COMMAND_UART->interrupts = 2;
    uint8_t id = (uint8_t)COMMAND_UART->data;
    if (id)
        UNWARP_TINY_EMIT(&tracer, request, id);
    pending = id;
    is_ending = !id;
}

static void answer(uint8_t id)
{
    uint32_t sum = 0;
    for (uint32_t term = 1; term <= id; term++)
        sum += term * term;
    UNWARP_TINY_EMIT(&tracer, reply, id, sum);
    pending = 0;
    COMMAND_UART->data = id;
}

int main(void)
{
    if (unwarp_tiny_start(&tracer, &options))
        return 1;
    UNWARP_TINY_EMIT(&tracer, boot, "1.0");
    start_systick(BOARD_HZ / 100);
    listen_for_commands();
    COMMAND_UART->data = '>';
    while (!is_ending) {
        if (pending)
            answer(pending);
        unwarp_tiny_drain(&tracer);
        uint32_t state = mask_interrupts(NULL);
        if (!pending)
            __asm__ volatile("wfi");
        restore_interrupts(NULL, state);
    }
    unwarp_tiny_flush(&tracer);
    while (unwarp_tiny_drain(&tracer))
        ;
    return 0;
}
