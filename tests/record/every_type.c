/* Every kind of field, in the part of C11 that is also C++11. */
#include <unwarp_record.h>

UNWARP_EVENT(whole, "whole", (u8, a), (u16, b), (u32, c), (u64, d), (i8, e), (i16, f), (i32, g),
             (i64, h));
UNWARP_EVENT(other, "app:other", (f32, single), (f64, twice), (string, text), (bytes, data));
UNWARP_EVENT(bare, "bare");

int main(int count, char **arguments)
{
    int evaluated = 0;
    UNWARP_EMIT(whole, 0, 0, 0, 0, 0, 0, ++evaluated, 0); /* not declared yet */
    struct unwarp_recorder *recorder = unwarp_open(arguments[count - 1], NULL);
    if (!recorder || UNWARP_DECLARE(recorder, whole) || UNWARP_DECLARE(recorder, other) ||
        UNWARP_DECLARE(recorder, bare))
        return 1;
    UNWARP_EMIT(whole, UINT8_MAX, UINT16_MAX, UINT32_MAX, UINT64_MAX, INT8_MIN, INT16_MIN,
                INT32_MIN, INT64_MIN);
    UNWARP_EMIT(other, 1.5f, -2.25, "text", unwarp_bytes_of("\0\xff", 2));
    UNWARP_EMIT(other, 0, 0, NULL, unwarp_bytes_of(NULL, 0));
    UNWARP_EMIT(bare);
    UNWARP_EMIT_AT(bare, 5);
    UNWARP_EMIT_AT(bare, UINT64_MAX);                            /* lost: too late */
    UNWARP_EMIT(other, 0, 0, "", unwarp_bytes_of("", SIZE_MAX)); /* lost: too large */
    unwarp_enable(UNWARP_HANDLE(whole), 0);
    UNWARP_EMIT(whole, 0, 0, 0, 0, 0, 0, ++evaluated, 0);
    int status = unwarp_close(recorder);
    UNWARP_EMIT(other, 0, ++evaluated, "", unwarp_bytes_of(NULL, 0));
    return status || evaluated;
}
