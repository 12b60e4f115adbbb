#include "sandbox/network/dns.h"

#include "sandbox/network/allowlist.h"

#include <arpa/nameser.h>
#include <netinet/in.h>

bool dns_parse(struct slice query, struct endpoint *wanted)
{
    AUTO_BUFFER name = {0};
    struct slice part;
    if (!slice_take(&query, NS_HFIXEDSZ, &part))
        return false;
    while (slice_take(&query, 1, &part) && part.data[0]) {
        if (!slice_take(&query, (unsigned char)part.data[0], &part))
            return false;
        buffer_append(&name, part);
        buffer_append(&name, SLICE("."));
    }
    return slice_take(&query, NS_INT16SZ, &part) && !part.data[0] &&
           (part.data[1] == ns_t_a || part.data[1] == ns_t_aaaa) &&
           endpoint_parse(wanted, buffer_slice(&name));
}

/* For a query that has been parsed. One for IPv6 gets no record. */
static size_t add_record(unsigned char *packet, struct in_addr address)
{
    static const unsigned char record[] = {
        NS_CMPRSFLGS, NS_HFIXEDSZ, 0, ns_t_a, 0, ns_c_in, 0, 0, 0, 60, 0, sizeof address};
    size_t size = NS_HFIXEDSZ;
    while (packet[size])
        size += packet[size] + 1U;
    bool is_four = packet[size + 2] == ns_t_a;
    size += 1 + NS_QFIXEDSZ;
    memcpy(packet + 4, (unsigned char[]){0, 1, 0, is_four, 0, 0, 0, 0}, 8);
    memcpy(packet + size, record, sizeof record);
    memcpy(packet + size + sizeof record, &address, sizeof address);
    return is_four ? size + sizeof record + sizeof address : size;
}

bool dns_answer(int socket, const struct strlist *hosts, struct aliases *aliases,
                struct endpoint *wanted)
{
    enum { IS_RESPONSE = 0x80, RECURSION_AVAILABLE = 0x80 };
    unsigned char packet[2 * NS_PACKETSZ] = {0};
    struct sockaddr_in sender;
    struct in_addr address;
    socklen_t size = sizeof sender;
    ssize_t count =
        recvfrom(socket, packet, NS_PACKETSZ, MSG_DONTWAIT, (struct sockaddr *)&sender, &size);
    if (count < NS_HFIXEDSZ || (packet[2] & IS_RESPONSE))
        return false;
    bool is_lookup = dns_parse((struct slice){(const char *)packet, (size_t)count}, wanted);
    bool is_allowed = is_lookup && aliases && allowlist_has(hosts, wanted) &&
                      aliases_add(aliases, wanted->host, &address);
    packet[2] |= IS_RESPONSE;
    packet[3] = RECURSION_AVAILABLE | (is_allowed ? ns_r_noerror : ns_r_servfail);
    sendto(socket, packet, is_allowed ? add_record(packet, address) : (size_t)count,
           MSG_DONTWAIT | MSG_NOSIGNAL, size ? (struct sockaddr *)&sender : NULL, size);
    return is_lookup && !is_allowed;
}
