#include "sandbox/network/allowlist.h"

#include <ctype.h>

static bool parse_entry(const char *entry, struct endpoint *endpoint, bool *beneath)
{
    *beneath = !strncmp(entry, "*.", 2);
    if (!endpoint_parse(endpoint, slice_of(entry + (*beneath ? 2 : 0))))
        return false;
    /* *.0.1 would match addresses. */
    const char *dot = strrchr(endpoint->host, '.');
    return !*beneath || (isalpha((unsigned char)(dot ? dot[1] : endpoint->host[0])) &&
                         !strchr(endpoint->host, ':'));
}

int allowlist_check_entry(const char *entry, struct error *error)
{
    struct endpoint endpoint;
    bool beneath;
    if (!parse_entry(entry, &endpoint, &beneath))
        return error_set(
            error,
            "'%s' is not a host like example.org, *.example.org, example.org:443 or [::1]:8080",
            entry);
    return 0;
}

bool allowlist_names_loopback(const struct strlist *entries)
{
    struct endpoint entry;
    for (size_t i = 0; i < entries->count; i++)
        if (endpoint_parse(&entry, slice_of(entries->items[i])) && endpoint_is_loopback(&entry))
            return true;
    return false;
}

bool allowlist_has(const struct strlist *entries, const struct endpoint *wanted)
{
    size_t size = strlen(wanted->host);
    for (size_t i = 0; i < entries->count; i++) {
        struct endpoint entry;
        bool beneath;
        if (!parse_entry(entries->items[i], &entry, &beneath) ||
            (entry.port && wanted->port && entry.port != wanted->port) || strlen(entry.host) > size)
            continue;
        size_t start = size - strlen(entry.host);
        if (!strcmp(wanted->host + start, entry.host) &&
            (beneath ? start && wanted->host[start - 1] == '.' : !start))
            return true;
    }
    return false;
}

bool allowlist_admits(const struct strlist *entries, const struct endpoint *name,
                      const struct endpoint *address)
{
    return endpoint_is_public(address) ||
           (!strcmp(name->host, "localhost") && endpoint_is_loopback(address)) ||
           allowlist_has(entries, address);
}
