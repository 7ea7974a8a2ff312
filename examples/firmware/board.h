/* The little that is used of Arm's MPS2 board with the AN385 image, a Cortex-M3. */
#include <stddef.h>
#include <stdint.h>

#define BOARD_HZ 25000000

struct uart {
    uint32_t data, state, control, interrupts, divider;
};
struct timer { /* both kinds count down */
    uint32_t control, value, reload, interrupts;
};
struct systick {
    uint32_t control, reload, value;
};

#define COMMAND_UART ((volatile struct uart *)0x40004000)
#define TRACE_UART ((volatile struct uart *)0x40005000)
#define TIMER ((volatile struct timer *)0x40000000)
#define SYSTICK ((volatile struct systick *)0xE000E010)

/* The program's. */
int main(void);
void on_systick(void);
void on_command(void);

/* Callbacks for the tracer. */
uint64_t read_timer(void *context);
uint32_t mask_interrupts(void *context);
void restore_interrupts(void *context, uint32_t state);
size_t write_trace_uart(void *context, const void *bytes, size_t size);

void start_systick(uint32_t period_ticks);
void listen_for_commands(void);
