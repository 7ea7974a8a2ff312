/*
 * The freestanding core on the example's board. The main loop and an interrupt both record, on
 * the low 16 bits of a timer whose 32 bits each event carries as the truth.
 * With SEND it sends 2,000 events of the main loop and ends. Otherwise it fills a ring for ever.
 */
#include <unwarp_tiny.h>

#include "board.h"

#define EVENTS(EVENT) \
    EVENT(work, (u32, number), (u32, before)) EVENT(interrupt, (u32, number), (u32, before))
UNWARP_TINY_EVENTS(EVENTS)

static uint32_t ring[1024];
static struct unwarp_tiny tracer;
static volatile uint32_t interrupts, is_quiet;

static const struct unwarp_tiny_options options = {
    .events = UNWARP_TINY_DESCRIBE(EVENTS),
    .ring = ring,
    .ring_bytes = sizeof ring,
    .read_counter = read_timer,
    .counter_hz = BOARD_HZ,
    .counter_bits = 16,
    .lock = mask_interrupts,
    .unlock = restore_interrupts,
#ifdef SEND
    .send = write_trace_uart,
#endif
    .packet_bytes = 256,
};

void on_command(void) {}

void on_systick(void)
{
    if (is_quiet)
        unwarp_tiny_poll(&tracer);
    else
        UNWARP_TINY_EMIT(&tracer, interrupt, interrupts++, (uint32_t)read_timer(NULL));
}

int main(void)
{
    if (unwarp_tiny_start(&tracer, &options))
        return 1;
    start_systick(4001);
    for (uint32_t number = 0; !options.send || number < 2000; number++) {
        UNWARP_TINY_EMIT(&tracer, work, number, (uint32_t)read_timer(NULL));
        if (number < 1200 || number > 1600) /* in between, the ring overflows */
            unwarp_tiny_drain(&tracer);
        if (number == 700) { /* a silence of 300 laps, which is also too long for a 24-bit stamp */
            is_quiet = 1;
            for (uint64_t end = read_timer(NULL) + (300 << 16); read_timer(NULL) < end;)
                __asm__ volatile("wfi");
            is_quiet = 0;
        }
    }
    is_quiet = 1;
    unwarp_tiny_flush(&tracer);
    while (unwarp_tiny_drain(&tracer))
        ;
    for (int shift = 0; shift < 32; shift += 8)
        COMMAND_UART->data = interrupts >> shift & 255;
    return 0;
}
