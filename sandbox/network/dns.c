#include "sandbox/network/dns.h"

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

bool dns_refuse(int socket, struct endpoint *wanted)
{
    enum { IS_RESPONSE = 0x80, RECURSION_AVAILABLE = 0x80 };
    unsigned char packet[NS_PACKETSZ];
    struct sockaddr_in sender;
    socklen_t size = sizeof sender;
    ssize_t count =
        recvfrom(socket, packet, sizeof packet, MSG_DONTWAIT, (struct sockaddr *)&sender, &size);
    if (count < NS_HFIXEDSZ || (packet[2] & IS_RESPONSE))
        return false;
    packet[2] |= IS_RESPONSE;
    packet[3] = RECURSION_AVAILABLE | ns_r_servfail;
    sendto(socket, packet, (size_t)count, MSG_DONTWAIT, (struct sockaddr *)&sender, size);
    return dns_parse((struct slice){(const char *)packet, (size_t)count}, wanted);
}
