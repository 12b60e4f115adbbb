#include "kernel/transport/wire.h"

#include "common/json/jsontext.h"
#include "common/units.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>
#include <time.h>

static int parse_header(struct wire *wire, struct error *error)
{
    struct slice header = wire->parts[WIRE_HEADER];
    if (header.size > WIRE_MAX_HEADER_SIZE)
        return error_set(error, "its header is over %s", units_size(WIRE_MAX_HEADER_SIZE).text);
    if (!jsontext_is_object(header, JSONTEXT_ANY_BYTES))
        return error_set(error, "its header is not a JSON object");
    struct slice type = jsontext_unquoted(jsontext_member(header, "msg_type"));
    /* With no escapes in it and no stray bytes, the type can go into a reply's header as it is. */
    bool plain = type.size && type.size < sizeof wire->type;
    for (size_t i = 0; plain && i < type.size; i++)
        plain = (unsigned char)type.data[i] < 0x7f && type.data[i] != '\\';
    if (!plain)
        return error_set(error, "its header has no usable msg_type");
    snprintf(wire->type, sizeof wire->type, "%.*s", SLICE_ARGS(type));
    return 0;
}

int wire_parse(struct wire *wire, const struct slice *frames, size_t count, struct signer *signer,
               struct error *error)
{
    size_t routes = 0;
    while (routes < count && !slice_equals(frames[routes], WIRE_DELIMITER))
        routes++;
    if (routes == count || routes > WIRE_MAX_ROUTES)
        return error_set(error, "it has no " WIRE_DELIMITER " delimiter in its first frames");
    size_t after = count - routes - 1;
    if (after < 1 + SIGNED_PARTS)
        return error_set(error, "it is cut short, with %zu of the 5 frames after the delimiter",
                         after);
    *wire = (struct wire){frames, routes, frames + routes + 2, after - 1, ""};
    if (signer_verify(signer, wire->parts, frames[routes + 1], error) < 0)
        return -EBADMSG;
    return parse_header(wire, error);
}

void wire_make_id(char id[WIRE_ID_SIZE])
{
    uint16_t r[8] = {0};
    while (getrandom(r, sizeof r, 0) < 0 && errno == EINTR)
        continue;
    snprintf(id, WIRE_ID_SIZE, "%04x%04x-%04x-4%03x-a%03x-%04x%04x%04x", r[0], r[1], r[2],
             r[3] & 0xfff, r[4] & 0xfff, r[5], r[6], r[7]);
}

void wire_author_init(struct wire_author *author)
{
    wire_make_id(author->session);
    author->serial = 0;
}

void wire_append_header(struct wire_author *author, const char *type, struct buffer *out)
{
    buffer_printf(out,
                  "{\"msg_id\":\"%s_%" PRIu64 "\",\"msg_type\":\"%s\",\"session\":\"%s\","
                  "\"username\":\"redoubt\",\"date\":\"%s\",\"version\":\"" WIRE_PROTOCOL_VERSION
                  "\"}",
                  author->session, ++author->serial, type, author->session, wire_date_now().text);
}

struct wire_date wire_date_now(void)
{
    struct timespec now;
    struct tm utc;
    clock_gettime(CLOCK_REALTIME, &now);
    gmtime_r(&now.tv_sec, &utc);
    struct wire_date date;
    size_t size = strftime(date.text, sizeof date.text, "%Y-%m-%dT%H:%M:%S", &utc);
    snprintf(date.text + size, sizeof date.text - size, ".%06ldZ", now.tv_nsec / 1000);
    return date;
}
