/*
 * The ring is a head, the description of the events, and slots that each hold one CTF packet.
 * docs/embed.md gives the format. One packet is always open.
 *
 * A debugger may halt the processor at any instruction, so the ring is written through volatile
 * pointers, and each change ends with the one aligned store that makes it count.
 * Nothing here divides, or shifts 64 bits by a variable: small cores would need libgcc for that.
 */
#include "unwarp_tiny.h"

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "unwarp_tiny needs a little-endian processor"
#endif

#define CTF_MAGIC 0xC1FC1FC1u
/* "uw", a letter, and the format's version. */
#define TAG(letter) (0x01007775u | (uint32_t)(letter) << 16)
/* Half of what a 24-bit stamp holds, so that no reader can take a gap for a step back. */
#define SHORT_GAP_TICKS (1ul << 23)

/* The words of the ring's head, and of the description that follows it. Its text comes last. */
enum { RING_TAG, SLOT_BYTES, SLOT_COUNT, DESCRIPTION };
enum { DESCRIPTION_TAG, DIGEST, TEXT_BYTES, COUNTER_HZ, COUNTER_BITS, TEXT };

/* The words of a packet's header. Those of 64 bits have their low word first. */
enum {
    MAGIC,
    PACKET_TAG,
    CHECK,
    PACKET_DIGEST,
    EVENTS_BEFORE,
    EVENT_COUNT = EVENTS_BEFORE + 2,
    LATE_READS,
    BEGIN,
    END = BEGIN + 2,
    SEQUENCE = END + 2,
    DISCARDED,
    CONTENT_BITS,
    PACKET_BITS, /* 0 while it is open */
    HEADER_WORDS,
};

enum {
    HEADER_BYTES = 4 * HEADER_WORDS,
    SHORT_STAMP_BYTES = 4, /* the id, and 24 bits */
    FULL_STAMP_BYTES = 10, /* FULL_STAMP, the id, and 64 bits */
    FULL_STAMP = 255,
    HAS_LATE_READ = 1 << 14, /* in a packet's count of events */
    DESCRIPTION_SPACING = 8, /* it is sent again after so many times its own size */
};

/* Continue zlib's CRC-32, without its inversions, over some bytes. With `to`, also copy them. */
static uint32_t checksum(uint32_t crc, const volatile void *bytes, size_t size,
                         volatile uint8_t *to)
{
    static const uint32_t table[16] = {
        0x00000000, 0x1DB71064, 0x3B6E20C8, 0x26D930AC, 0x76DC4190, 0x6B6B51F4,
        0x4DB26158, 0x5005713C, 0xEDB88320, 0xF00F9344, 0xD6D6A3E8, 0xCB61B38C,
        0x9B64C2B0, 0x86D3D2D4, 0xA00AE278, 0xBDBDF21C,
    };
    for (const volatile uint8_t *from = bytes; size; size--) {
        uint8_t byte = *from++;
        if (to)
            *to++ = byte;
        crc ^= byte;
        crc = crc >> 4 ^ table[crc & 15];
        crc = crc >> 4 ^ table[crc & 15];
    }
    return crc;
}

/* The high word goes first, so that a packet's end is never too early. */
static void store_wide(volatile uint32_t *to, uint64_t value)
{
    to[1] = (uint32_t)(value >> 32);
    to[0] = (uint32_t)value;
}

static uint32_t *slot_after(const struct unwarp_tiny *tracer, uint32_t *slot)
{
    slot += tracer->slot_bytes / 4;
    return slot == tracer->slots_end ? tracer->first_slot : slot;
}

/* What the open packet says of the tracer's state, whether or not it has gained an event. */
static void store_news(struct unwarp_tiny *tracer)
{
    volatile uint32_t *header = tracer->open;
    store_wide(header + END, tracer->ticks);
    header[DISCARDED] = tracer->lost;
    header[LATE_READS] = tracer->late_reads;
    header[EVENT_COUNT] = tracer->count;
    header[CONTENT_BITS] = 8 * tracer->used_bytes;
    tracer->has_news = 1;
}

static void open_packet(struct unwarp_tiny *tracer, uint32_t *slot)
{
    volatile uint32_t *header = tracer->open = slot;
    tracer->stamp = tracer->ticks;
    tracer->used_bytes = HEADER_BYTES;
    tracer->crc = UINT32_MAX;
    tracer->count = 0;
    header[MAGIC] = 0;
    header[PACKET_TAG] = TAG('p');
    header[PACKET_DIGEST] = tracer->digest;
    store_wide(header + EVENTS_BEFORE, tracer->events);
    store_wide(header + BEGIN, tracer->ticks);
    header[SEQUENCE] = tracer->sequence++;
    header[PACKET_BITS] = 0;
    store_news(tracer);
    header[MAGIC] = CTF_MAGIC;
    tracer->has_news = 0;
}

/* Close the open packet, and open the next. Returns 0 if that one's slot is still to be sent. */
static int turn_packet(struct unwarp_tiny *tracer)
{
    volatile uint32_t *header = tracer->open;
    uint32_t *next = slot_after(tracer, tracer->open), bits = 8 * tracer->used_bytes;
    if (tracer->options->send) {
        if (next == tracer->unsent)
            return 0;
        tracer->undescribed_bytes += tracer->used_bytes;
        if (tracer->undescribed_bytes >= DESCRIPTION_SPACING * tracer->description_bytes) {
            tracer->undescribed_bytes = 0;
            bits += 8 * tracer->description_bytes; /* to CTF, it is padding */
        }
    }
    uint32_t crc =
        checksum(tracer->crc, header + PACKET_DIGEST, 4 * (PACKET_BITS - PACKET_DIGEST), NULL);
    header[CHECK] = ~checksum(crc, &bits, sizeof bits, NULL);
    header[PACKET_BITS] = bits;
    open_packet(tracer, next);
    return 1;
}

/* Widen the counter. That is right only if less than a lap has passed, so a long gap is counted. */
static void read_clock(struct unwarp_tiny *tracer)
{
    const struct unwarp_tiny_options *options = tracer->options;
    /* The witness is read on both sides, since the processor may halt between any two reads. */
    uint32_t earlier = tracer->witness;
    if (options->read_witness)
        tracer->witness = options->read_witness(options->context);
    uint64_t step = (options->read_counter(options->context) - tracer->ticks) & tracer->mask;
    tracer->ticks += step;
    if (step > tracer->mask >> 1 ||
        (options->read_witness &&
         options->read_witness(options->context) - earlier > options->witness_half_lap)) {
        tracer->late_reads++;
        tracer->count |= HAS_LATE_READ;
        store_news(tracer);
    }
}

static void append(struct unwarp_tiny *tracer, const void *bytes, size_t size)
{
    tracer->crc = checksum(tracer->crc, bytes, size, (uint8_t *)tracer->open + tracer->used_bytes);
    tracer->used_bytes += (uint32_t)size;
}

void unwarp_tiny_write(struct unwarp_tiny *tracer, uint8_t id,
                       const struct unwarp_tiny_piece *pieces, size_t count)
{
    const struct unwarp_tiny_options *options = tracer->options;
    if (!options)
        return;
    size_t size = 0;
    for (size_t index = 0; index < count; index++)
        size += pieces[index].size;

    uint32_t state = options->lock(options->context);
    read_clock(tracer);
    int is_short = tracer->ticks - tracer->stamp < SHORT_GAP_TICKS;
    int fits = tracer->used_bytes + (is_short ? SHORT_STAMP_BYTES : FULL_STAMP_BYTES) + size <=
               tracer->slot_bytes;
    if (!fits && HEADER_BYTES + SHORT_STAMP_BYTES + size <= tracer->slot_bytes)
        is_short = fits = turn_packet(tracer);
    if (fits) {
        uint32_t first = id | (uint32_t)tracer->ticks << 8;
        if (!is_short)
            first = FULL_STAMP | (uint32_t)id << 8;
        append(tracer, &first, is_short ? SHORT_STAMP_BYTES : 2);
        append(tracer, &tracer->ticks, is_short ? 0 : sizeof tracer->ticks);
        for (size_t index = 0; index < count; index++)
            append(tracer, pieces[index].bytes, pieces[index].size);
        tracer->stamp = tracer->ticks;
        tracer->count++;
        tracer->events++;
    } else {
        tracer->lost++;
    }
    store_news(tracer);
    options->unlock(options->context, state);
}

uint64_t unwarp_tiny_poll(struct unwarp_tiny *tracer)
{
    const struct unwarp_tiny_options *options = tracer->options;
    if (!options)
        return 0;
    uint32_t state = options->lock(options->context);
    read_clock(tracer);
    uint64_t ticks = tracer->ticks;
    options->unlock(options->context, state);
    return ticks;
}

void unwarp_tiny_flush(struct unwarp_tiny *tracer)
{
    const struct unwarp_tiny_options *options = tracer->options;
    if (!options)
        return;
    uint32_t state = options->lock(options->context);
    tracer->wants_flush = 1;
    options->unlock(options->context, state);
}

/* Offer what is left of the oldest packet: its content, then any description. Is it all sent? */
static int send_packet(struct unwarp_tiny *tracer)
{
    const struct unwarp_tiny_options *options = tracer->options;
    const volatile uint32_t *header = tracer->unsent;
    uint32_t content = header[CONTENT_BITS] / 8, whole = header[PACKET_BITS] / 8;
    while (tracer->sent_bytes < whole) {
        uint32_t sent = tracer->sent_bytes, end = sent < content ? content : whole;
        const void *part = sent < content ? tracer->unsent : options->ring + DESCRIPTION;
        const uint8_t *from = (const uint8_t *)part + (sent < content ? sent : sent - content);
        size_t taken = options->send(options->context, from, end - sent);
        if (taken > end - sent) /* as an error of -1 is */
            taken = 0;
        if ((tracer->sent_bytes += (uint32_t)taken) < end)
            return 0;
    }
    tracer->sent_bytes = 0;
    return 1;
}

int unwarp_tiny_drain(struct unwarp_tiny *tracer)
{
    const struct unwarp_tiny_options *options = tracer->options;
    if (!options || !options->send)
        return 0;
    uint32_t *unsent = tracer->unsent;
    /* Once round the ring at most: events may come as fast as they leave. */
    for (uint32_t left = options->ring[SLOT_COUNT];; left--, unsent = slot_after(tracer, unsent)) {
        uint32_t state = options->lock(options->context);
        tracer->unsent = unsent;
        if (tracer->wants_flush && (!tracer->has_news || turn_packet(tracer)))
            tracer->wants_flush = 0;
        int is_idle = unsent == tracer->open;
        options->unlock(options->context, state);
        if (is_idle || !left || !send_packet(tracer))
            return !is_idle;
    }
}

/* Write the description after the ring's head. Its digest names it in every packet. */
static void describe(struct unwarp_tiny *tracer, const struct unwarp_tiny_options *options)
{
    volatile uint32_t *words = options->ring + DESCRIPTION;
    uint32_t text_bytes = tracer->description_bytes - 4 * TEXT;
    words[DESCRIPTION_TAG] = TAG('d');
    words[TEXT_BYTES] = text_bytes;
    words[COUNTER_HZ] = options->counter_hz;
    words[COUNTER_BITS] = options->counter_bits;
    uint32_t crc = checksum(UINT32_MAX, words + TEXT_BYTES, 4 * (TEXT - TEXT_BYTES), NULL);
    words[DIGEST] = tracer->digest =
        ~checksum(crc, options->events, text_bytes, (volatile uint8_t *)(words + TEXT));
}

enum unwarp_tiny_status unwarp_tiny_start(struct unwarp_tiny *tracer,
                                          const struct unwarp_tiny_options *options)
{
    for (size_t index = 0; index < sizeof *tracer; index++)
        ((volatile uint8_t *)tracer)[index] = 0;
    uint32_t slot_bytes = options->packet_bytes ? options->packet_bytes : 512;
    if (!options->events || !options->ring || !options->read_counter || !options->counter_hz ||
        options->counter_bits < 8 || options->counter_bits > 64 || !options->lock ||
        !options->unlock || slot_bytes < 128 || slot_bytes > 4096 || slot_bytes % 4 ||
        (options->read_witness && options->witness_half_lap < 2))
        return UNWARP_TINY_BAD_OPTION;
    size_t text_bytes = unwarp_tiny_piece_string(&options->events).size - 1;
    if (text_bytes > 65000)
        return UNWARP_TINY_LONG_EVENTS;
    size_t head_words = DESCRIPTION + TEXT + (text_bytes + 3) / 4;
    if (options->ring_bytes < 4 * head_words + 2 * slot_bytes)
        return UNWARP_TINY_SMALL_RING;

    volatile uint32_t *head = options->ring;
    head[RING_TAG] = head[SLOT_COUNT] = 0;
    head[SLOT_BYTES] = tracer->slot_bytes = slot_bytes;
    tracer->first_slot = tracer->unsent = options->ring + head_words;
    volatile uint32_t *end = tracer->first_slot;
    for (; 4 * (size_t)(end - head) + slot_bytes <= options->ring_bytes; end += slot_bytes / 4) {
        end[MAGIC] = 0;
        head[SLOT_COUNT] += 1;
    }
    tracer->slots_end = options->ring + (end - head);
    tracer->description_bytes = 4 * TEXT + (uint32_t)text_bytes;
    describe(tracer, options);

    for (uint32_t bit = 0; bit < options->counter_bits; bit++)
        tracer->mask += tracer->mask + 1;
    if (options->read_witness)
        tracer->witness = options->read_witness(options->context);
    tracer->ticks = options->read_counter(options->context) & tracer->mask;
    tracer->options = options;
    /* An empty first packet brings the description at once, and starts the counts at zero. */
    tracer->undescribed_bytes = DESCRIPTION_SPACING * tracer->description_bytes;
    open_packet(tracer, tracer->first_slot);
    turn_packet(tracer);
    head[RING_TAG] = TAG('r');
    return UNWARP_TINY_OK;
}
