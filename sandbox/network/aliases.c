#include "sandbox/network/aliases.h"

#include <arpa/inet.h>
#include <stdio.h>

#define FIRST 0xC6120001U

bool aliases_add(struct aliases *self, const char *name, struct in_addr *address)
{
    uint32_t hash = 0;
    for (const char *c = name; *c; c++)
        hash = hash * 31 + (unsigned char)*c;
    for (uint32_t i = 0; i < ALIASES_MAX; i++) {
        uint32_t index = (hash + i) % ALIASES_MAX;
        char *slot = self->names[index];
        if (*slot && strncmp(slot, name, sizeof *self->names) != 0)
            continue;
        if (!*slot)
            snprintf(slot, sizeof *self->names, "%s", name);
        address->s_addr = htonl(FIRST + index);
        return true;
    }
    return false;
}

void aliases_resolve(const struct aliases *self, struct endpoint *endpoint)
{
    struct in_addr address;
    if (inet_pton(AF_INET, endpoint->host, &address) != 1)
        return;
    uint32_t index = ntohl(address.s_addr) - FIRST;
    if (index < ALIASES_MAX && *self->names[index])
        memcpy(endpoint->host, self->names[index], sizeof endpoint->host - 1);
}
