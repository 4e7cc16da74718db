#include "pjrt/options.h"

#include <inttypes.h>

/* Field numbers, from XLA's compile_options.proto and xla_data.proto. */
enum { BUILD_OPTIONS = 3 };
enum { DEVICE_ORDINAL = 1, REPLICAS = 4, PARTITIONS = 5, ASSIGNMENT = 9 };
enum { COMPUTATION_DEVICES = 3 };
enum { DEVICE_IDS = 1 };

enum { WIRE_NUMBER = 0, WIRE_64_BITS = 1, WIRE_BYTES = 2, WIRE_32_BITS = 5 };

typedef struct {
    const uint8_t *at, *end;
    bool *is_damaged;
} message;

static uint64_t take_number(message *m)
{
    uint64_t number = 0;
    for (int shift = 0; shift < 64 && m->at < m->end; shift += 7) {
        number |= (uint64_t)(*m->at & 0x7f) << shift;
        if (*m->at++ < 0x80)
            return number;
    }
    *m->is_damaged = true;
    return 0;
}

/* The bytes of its first field with that number, or none. */
static message field_of(message m, uint64_t wanted)
{
    while (m.at < m.end && !*m.is_damaged) {
        uint64_t tag = take_number(&m), wire = tag & 7;
        uint64_t size = wire == WIRE_BYTES     ? take_number(&m)
                        : wire == WIRE_64_BITS ? 8
                        : wire == WIRE_32_BITS ? 4
                                               : 0;
        const uint8_t *start = m.at;
        if (wire == WIRE_NUMBER)
            take_number(&m);
        else if (size <= (uint64_t)(m.end - m.at))
            m.at += size;
        else
            *m.is_damaged = true;
        if (tag >> 3 == wanted)
            return (message){start, m.at, m.is_damaged};
    }
    return (message){m.end, m.end, m.is_damaged};
}

/* Of a repeated field, the first. */
static int64_t number_of(message m, uint64_t wanted, int64_t fallback)
{
    message field = field_of(m, wanted);
    return field.at < field.end ? (int64_t)take_number(&field) : fallback;
}

pjrt_error *pjrt_read_options(const pjrt_client *client, const char *bytes, size_t size,
                              pjrt_device **device)
{
    bool is_damaged = false;
    const uint8_t *start = (const uint8_t *)(size ? bytes : "");
    message build = field_of((message){start, start + size, &is_damaged}, BUILD_OPTIONS);
    int64_t replicas = number_of(build, REPLICAS, 1), partitions = number_of(build, PARTITIONS, 1);
    int64_t ordinal = number_of(build, DEVICE_ORDINAL, 0);
    int64_t id = number_of(field_of(field_of(build, ASSIGNMENT), COMPUTATION_DEVICES), DEVICE_IDS,
                           ordinal < 0 ? 0 : ordinal);
    if (is_damaged)
        return pjrt_fail(PJRT_INVALID_ARGUMENT, "the compile options are not a protocol buffer");
    if (replicas > 1 || partitions > 1)
        return pjrt_fail(PJRT_UNIMPLEMENTED,
                         "Lazuli runs a program on one device, but this one has %" PRId64
                         " replicas and %" PRId64 " partitions",
                         replicas, partitions);
    return pjrt_find_device(client, id, device);
}
