#include "sandbox/network/endpoint.h"

#include <arpa/inet.h>
#include <ctype.h>

#define MAX_HOST 253

struct range {
    const char *start;
    unsigned bits;
};

/* From IANA's registries of special-purpose addresses. Each list ends in NULL. */
static const struct range LOOPBACK[] = {{"127.0.0.0", 8}, {"::1", 128}, {NULL, 0}};
static const struct range UNICAST[] = {{"0.0.0.0", 0}, {"2000::", 3}, {NULL, 0}};
static const struct range NAT64[] = {{"64:ff9b::", 96}, {NULL, 0}};
static const struct range NOT_PUBLIC[] = {
    {"0.0.0.0", 8},      {"10.0.0.0", 8},    {"100.64.0.0", 10},    {"127.0.0.0", 8},
    {"169.254.0.0", 16}, {"172.16.0.0", 12}, {"192.0.0.0", 24},     {"192.168.0.0", 16},
    {"198.18.0.0", 15},  {"224.0.0.0", 3},   {"168.63.129.16", 32}, /* Azure's host agent */
    {"2001::", 32},      {"2002::", 16}, /* these two wrap an IPv4 address */
    {NULL, 0},
};

/* Returns the size of the address, or 0 for a name. */
static size_t to_bytes(const char *host, unsigned char bytes[16])
{
    return inet_pton(AF_INET, host, bytes) == 1    ? 4
           : inet_pton(AF_INET6, host, bytes) == 1 ? 16
                                                   : 0;
}

static bool lies_in(const char *host, const struct range *ranges)
{
    unsigned char address[16];
    unsigned char start[16];
    size_t size = to_bytes(host, address);
    for (; size && ranges->start; ranges++) {
        unsigned whole = ranges->bits / 8;
        unsigned rest = ranges->bits % 8;
        if (to_bytes(ranges->start, start) == size && !memcmp(address, start, whole) &&
            (!rest || !((address[whole] ^ start[whole]) >> (8 - rest))))
            return true;
    }
    return false;
}

static bool parse_port(struct slice digits, uint16_t *port)
{
    unsigned value = 0;
    for (size_t i = 0; i < digits.size && value <= UINT16_MAX; i++)
        value = isdigit((unsigned char)digits.data[i])
                    ? 10 * value + (unsigned)(digits.data[i] - '0')
                    : UINT32_MAX;
    *port = (uint16_t)value;
    return value && value <= UINT16_MAX;
}

static bool parse_name(struct slice name, char *host)
{
    if (name.size && name.data[name.size - 1] == '.')
        name.size--;
    if (!name.size || name.size > MAX_HOST)
        return false;
    for (size_t i = 0; i < name.size; i++) {
        unsigned char c = (unsigned char)name.data[i];
        bool inner_dot = c == '.' && i && i + 1 < name.size && name.data[i - 1] != '.';
        if (!isalnum(c) && c != '-' && c != '_' && !inner_dot)
            return false;
        host[i] = (char)tolower(c);
    }
    return true;
}

static bool parse_ipv6(struct slice text, char *host)
{
    AUTO_FREE char *copy = slice_copy(text);
    struct in6_addr address;
    return strlen(copy) == text.size && inet_pton(AF_INET6, copy, &address) == 1 &&
           inet_ntop(AF_INET6, &address, host, INET6_ADDRSTRLEN);
}

bool endpoint_parse(struct endpoint *self, struct slice text)
{
    *self = (struct endpoint){0};
    struct slice host;
    struct slice mark;
    bool bracketed = slice_equals(slice_head(text, 1), "[");
    const char *end = text.size ? memchr(text.data, bracketed ? ']' : ':', text.size) : NULL;
    slice_take(&text, end ? (size_t)(end - text.data) : text.size, &host);
    if (bracketed ? !slice_take(&text, 1, &mark) || !slice_take(&host, 1, &mark) ||
                        !parse_ipv6(host, self->host)
                  : !parse_name(host, self->host))
        return false;
    return !slice_take(&text, 1, &mark) ||
           (slice_equals(mark, ":") && parse_port(text, &self->port));
}

bool endpoint_is_loopback(const struct endpoint *self)
{
    return !strcmp(self->host, "localhost") || lies_in(self->host, LOOPBACK);
}

bool endpoint_is_public(const struct endpoint *self)
{
    struct endpoint reached = *self;
    unsigned char bytes[16];
    if (lies_in(self->host, NAT64) && to_bytes(self->host, bytes))
        inet_ntop(AF_INET, bytes + 12, reached.host, sizeof reached.host);
    return lies_in(reached.host, UNICAST) && !lies_in(reached.host, NOT_PUBLIC);
}

char *endpoint_text(const struct endpoint *self)
{
    AUTO_FREE char *host = alloc_format(strchr(self->host, ':') ? "[%s]" : "%s", self->host);
    return self->port ? alloc_format("%s:%u", host, self->port) : alloc_string(host);
}

struct endpoint endpoint_of_address(const struct sockaddr *address)
{
    const struct sockaddr_in *four = (const void *)address;
    const struct sockaddr_in6 *six = (const void *)address;
    bool is_four = address->sa_family == AF_INET;
    struct endpoint endpoint = {.port = ntohs(is_four ? four->sin_port : six->sin6_port)};
    inet_ntop(address->sa_family, is_four ? (const void *)&four->sin_addr : &six->sin6_addr,
              endpoint.host, sizeof endpoint.host);
    return endpoint;
}
