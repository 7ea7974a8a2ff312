/* The finished trace's metadata: CTF 1.8, with LTTng's packet layout and its way to name a clock.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

#include "trace_stream.h"

static void put_uuid(FILE *text, const uint8_t uuid[16])
{
    fputs("\tuuid = \"", text);
    for (int index = 0; index < 16; index++)
        fprintf(text, index >= 4 && index <= 10 && index % 2 == 0 ? "-%02x" : "%02x", uuid[index]);
    fputs("\";\n", text);
}

static void put_string(FILE *text, const char *key, const char *value)
{
    fprintf(text, "\t%s = \"", key);
    for (; *value; value++)
        fprintf(text, *value == '"' || *value == '\\' ? "\\%c" : "%c",
                (unsigned char)*value < ' ' ? '?' : *value);
    fputs("\";\n", text);
}

static void put_trace(FILE *text, const struct manifest *manifest, int damaged)
{
    fputs("/* CTF 1.8 */\n\n", text);
    for (int bits = 8; bits <= 64; bits *= 2)
        fprintf(text,
                "typealias integer { size = %d; align = 8; signed = false; } := uint%d_t;\n"
                "typealias integer { size = %d; align = 8; signed = true; } := int%d_t;\n",
                bits, bits, bits, bits);
    fprintf(text,
            "typealias floating_point { exp_dig = 8; mant_dig = 24; align = 8; } := float32_t;\n"
            "typealias floating_point { exp_dig = 11; mant_dig = 53; align = 8; } := float64_t;\n"
            "typealias integer { size = 8; align = 8; signed = false; base = 16; } := byte_t;\n"
            "typealias integer { size = 5; align = 1; signed = false; } := uint5_t;\n\n"
            "trace {\n\tmajor = 1;\n\tminor = 8;\n\tbyte_order = %s;\n",
            __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? "be" : "le");
    put_uuid(text, manifest->trace_uuid);
    fprintf(text,
            "\tpacket.header := struct {\n\t\tuint32_t magic;\n\t\tuint8_t uuid[16];\n"
            "\t\tuint32_t stream_id;\n\t\tuint64_t stream_instance_id;\n\t};\n};\n\n"
            "env {\n\ttracer_name = \"unwarp\";\n\tunwarp_recording = %d;\n"
            "\tunwarp_fallback = %d;\n\tunwarp_damaged = %d;\n",
            FORMAT_VERSION, !!manifest->fallback, damaged);
    put_string(text, "hostname", manifest->hostname);
    fputs("};\n\n", text);
}

static void put_clock(FILE *text, const struct manifest *manifest)
{
    /* babeltrace2 takes a negative `offset_s`, but no negative `offset`. */
    long long rest_ns = manifest->epoch_offset_ns % SECOND_NS;
    long long seconds = manifest->epoch_offset_ns / SECOND_NS - (rest_ns < 0);
    fputs("clock {\n", text);
    put_string(text, "name", manifest->clock_name);
    put_uuid(text, manifest->clock_uuid);
    fprintf(text,
            "\tfreq = 1000000000;\n\toffset_s = %lld;\n\toffset = %lld;\n\tabsolute = true;\n};\n\n"
            "typealias integer { size = 27; align = 1; signed = false; map = clock.%s.value; }"
            " := time27_t;\n"
            "typealias integer { size = 64; align = 8; signed = false; map = clock.%s.value; }"
            " := time64_t;\n\n",
            seconds, rest_ns + (rest_ns < 0) * SECOND_NS, manifest->clock_name,
            manifest->clock_name);
}

static void put_stream_class(FILE *text, enum stream_class stream_class)
{
    fprintf(
        text,
        "stream {\n\tid = %d;\n"
        "\tpacket.context := struct {\n\t\ttime64_t timestamp_begin;\n\t\ttime64_t timestamp_end;\n"
        "\t\tuint64_t content_size;\n\t\tuint64_t packet_size;\n\t\tuint64_t packet_seq_num;\n"
        "\t\tuint64_t events_discarded;\n%s\t};\n"
        "\tevent.header := struct {\n"
        "\t\tenum : uint5_t { compact = 0 ... 30, extended = 31 } id;\n\t\tvariant <id> {\n"
        "\t\t\tstruct { time27_t timestamp; } compact;\n"
        "\t\t\tstruct { uint32_t id; time64_t timestamp; } extended;\n"
        "\t\t} v;\n\t} align(8);\n};\n\n",
        stream_class, stream_class == CPU_STREAM ? "\t\tuint32_t cpu_id;\n" : "");
}

/* Readers drop one leading underscore from a field's name, so any name is safe behind one. */
static void put_event_class(FILE *text, const struct event_class *class, uint32_t id,
                            int stream_class)
{
    static const char *const numbers[] = {"uint", "int", "float"};
    fputs("event {\n", text);
    put_string(text, "name", class->name);
    fprintf(text, "\tid = %u;\n\tstream_id = %d;\n\tfields := struct {\n", id, stream_class);
    for (uint32_t index = 0; index < class->field_count; index++) {
        const struct field *field = &class->fields[index];
        const char *name = field->name;
        if (field->kind == FIELD_STRING)
            fprintf(text, "\t\tstring _%s;\n", name);
        else if (field->kind == FIELD_BYTES)
            fprintf(text, "\t\tuint32_t __%s_length;\n\t\tbyte_t _%s[__%s_length];\n", name, name,
                    name);
        else
            fprintf(text, "\t\t%s%u_t _%s;\n", numbers[field->kind], 8 * field->bytes, name);
    }
    fputs("\t};\n};\n\n", text);
}

int unwarp_write_metadata(const struct recording *recording, const char *folder, int damaged)
{
    char *content = NULL, *final = NULL;
    size_t size = 0;
    FILE *text = open_memstream(&content, &size);
    if (!text)
        return unwarp_fail_at(folder);
    put_trace(text, &recording->manifest, damaged);
    put_clock(text, &recording->manifest);
    for (enum stream_class stream_class = CPU_STREAM; stream_class <= SORTED_STREAM;
         stream_class++) {
        put_stream_class(text, stream_class);
        for (uint32_t id = 0; id < recording->class_count; id++)
            put_event_class(text, &recording->classes[id], id, (int)stream_class);
    }
    struct file file = {0};
    int status = ferror(text);
    if (fclose(text) || status || asprintf(&final, "%s/metadata", folder) < 0) {
        free(content);
        return unwarp_fail_at(folder);
    }
    if (!(status = unwarp_file_open(&file, O_WRONLY | O_CREAT | O_TRUNC, "%s/.metadata", folder)) &&
        !(status = unwarp_file_write(&file, content, size, 0)) && rename(file.path, final))
        status = unwarp_fail_at(final);
    unwarp_file_close(&file);
    free(content);
    free(final);
    return status;
}
