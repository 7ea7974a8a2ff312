/* Start-up code and drivers. There is no C library. */
#include "board.h"

#define NVIC_ENABLE (*(volatile uint32_t *)0xE000E100)
#define RESET_CONTROL (*(volatile uint32_t *)0xE000ED0C)

enum { TX_FULL = 1, TX_ENABLE = 1, RX_ENABLE = 2, RX_INTERRUPT_ENABLE = 8 };

extern uint32_t bss_begin[], bss_end[], stack_top[];

uint64_t read_timer(void *context)
{
    (void)context;
    return ~TIMER->value;
}

uint32_t mask_interrupts(void *context)
{
    uint32_t state;
    (void)context;
    __asm__ volatile("mrs %0, primask\n\tcpsid i" : "=r"(state)::"memory");
    return state;
}

void restore_interrupts(void *context, uint32_t state)
{
    (void)context;
    __asm__ volatile("msr primask, %0" ::"r"(state) : "memory");
}

size_t write_trace_uart(void *context, const void *bytes, size_t size)
{
    size_t done = 0;
    (void)context;
    while (done < size && !(TRACE_UART->state & TX_FULL))
        TRACE_UART->data = ((const uint8_t *)bytes)[done++];
    return done;
}

void start_systick(uint32_t period_ticks)
{
    SYSTICK->reload = period_ticks - 1;
    SYSTICK->value = 0;
    SYSTICK->control = 7; /* on, with an interrupt, at the processor's rate */
}

void listen_for_commands(void)
{
    COMMAND_UART->control = TX_ENABLE | RX_ENABLE | RX_INTERRUPT_ENABLE;
    NVIC_ENABLE = 1;
}

static void on_reset(void)
{
    for (volatile uint32_t *word = bss_begin; word < bss_end; word++)
        *word = 0;
    COMMAND_UART->divider = TRACE_UART->divider = BOARD_HZ / 921600;
    COMMAND_UART->control = TRACE_UART->control = TX_ENABLE;
    TIMER->reload = UINT32_MAX;
    TIMER->control = 1;
    main();
    RESET_CONTROL = 0x05FA0004; /* at which `qemu -no-reboot` exits */
    for (;;)
        ;
}

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*handlers[16])(void);
} vectors = {stack_top, {[0] = on_reset, [14] = on_systick, [15] = on_command}};
