#include "kernel/journal/journal_format.h"

#include "common/digest.h"

#define TITLE "redoubt journal "
#define MAX_TITLE_SIZE 100
#define CHECKSUM_SIZE 8

static struct slice checksum(struct slice event, struct digest *room)
{
    *room = digest_of(event);
    return (struct slice){(const char *)room->bytes, CHECKSUM_SIZE};
}

static enum journal_status read_title(struct slice *bytes, struct journal_reading *reading)
{
    AUTO_FREE char *head = slice_copy(slice_head(*bytes, MAX_TITLE_SIZE));
    if (strncmp(head, TITLE, strlen(TITLE)) != 0)
        return bytes->size < strlen(TITLE) ? JOURNAL_TORN : JOURNAL_DAMAGED;
    char *rest;
    unsigned long version = strtoul(head + strlen(TITLE), &rest, 10);
    if (version > JOURNAL_VERSION)
        return JOURNAL_NEWER;
    reading->is_older = version < JOURNAL_VERSION;
    reading->seed = (uint32_t)strtoul(rest, &rest, 10);
    struct slice line;
    return version && *rest == '\n' && slice_take(bytes, (size_t)(rest - head) + 1, &line)
               ? JOURNAL_WHOLE
               : JOURNAL_DAMAGED;
}

static bool is_zeroes(struct slice bytes)
{
    return !bytes.size || (!bytes.data[0] && !memcmp(bytes.data, bytes.data + 1, bytes.size - 1));
}

static enum journal_status read_event(struct slice *bytes, struct history *history)
{
    uint32_t size;
    struct slice sum;
    struct slice event;
    struct digest digest;
    if (!slice_take_u32(bytes, &size) || !slice_take(bytes, CHECKSUM_SIZE, &sum))
        return JOURNAL_TORN;
    if (size > HISTORY_MAX_SIZE)
        return JOURNAL_DAMAGED;
    if (!slice_take(bytes, size, &event))
        return JOURNAL_TORN;
    if (!slice_is_same(sum, checksum(event, &digest)))
        return is_zeroes(*bytes) ? JOURNAL_TORN : JOURNAL_DAMAGED;
    return history_add(history, event) ? JOURNAL_WHOLE : JOURNAL_DAMAGED;
}

struct journal_reading journal_read(struct slice bytes, struct history *history)
{
    struct journal_reading reading = {0};
    struct slice rest = bytes;
    for (reading.status = read_title(&rest, &reading); reading.status == JOURNAL_WHOLE;
         reading.status = read_event(&rest, history)) {
        reading.sound_size = bytes.size - rest.size;
        if (!rest.size)
            break;
    }
    return reading;
}

void journal_append_format(struct buffer *out)
{
    buffer_printf(out, TITLE "%d ", JOURNAL_VERSION);
}

void journal_append_title(struct buffer *out, uint32_t seed)
{
    journal_append_format(out);
    buffer_printf(out, "%u\n", seed);
}

void journal_append_event(struct buffer *out, struct slice event)
{
    struct digest digest;
    buffer_append_u32(out, (uint32_t)event.size);
    buffer_append(out, checksum(event, &digest));
    buffer_append(out, event);
}
