/* What programs expect of sockets, and a broker cannot give. */
#include "worker/overlay/host_paths.h"
#include "worker/preload/preload.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdlib.h>

/* It takes netlink, and libzmq aborts without it. */
INTERPOSE(int, getifaddrs, struct ifaddrs **list)
{
    if (!has_broker())
        return NEXT(__typeof__(&getifaddrs), "getifaddrs")(list);
    struct {
        struct ifaddrs entry;
        struct sockaddr_in address, mask;
    } *one = calloc(1, sizeof *one);
    if (!one)
        return -1;
    one->address = (struct sockaddr_in){AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    one->mask = (struct sockaddr_in){AF_INET, .sin_addr = {htonl(IN_CLASSA_NET)}};
    one->entry = (struct ifaddrs){.ifa_name = (char *)"lo",
                                  .ifa_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING,
                                  .ifa_addr = (struct sockaddr *)&one->address,
                                  .ifa_netmask = (struct sockaddr *)&one->mask};
    *list = &one->entry;
    return 0;
}

typedef int addressing(int, const struct sockaddr *, socklen_t);

/* The broker puts a socket of its own in the place of the caller's. */
static int keep_options(addressing *call, int fd, const struct sockaddr *address, socklen_t size)
{
    struct option {
        int name;
        socklen_t size;
        char value[sizeof(struct timeval)];
    } options[] = {
        {.name = SO_RCVTIMEO}, {.name = SO_SNDTIMEO}, {.name = SO_KEEPALIVE}, {.name = SO_LINGER}};
    struct option *end = options + (has_broker() ? sizeof options / sizeof *options : 0);
    for (struct option *each = options; each < end; each++) {
        each->size = sizeof each->value;
        getsockopt(fd, SOL_SOCKET, each->name, each->value, &each->size);
    }
    int result = call(fd, address, size);
    for (struct option *each = options; result == 0 && each < end; each++)
        setsockopt(fd, SOL_SOCKET, each->name, each->value, each->size);
    return result;
}

INTERPOSE(int, connect, int fd, const struct sockaddr *address, socklen_t size)
{
    return keep_options(NEXT(addressing *, "connect"), fd, address, size);
}

INTERPOSE(int, bind, int fd, const struct sockaddr *address, socklen_t size)
{
    return keep_options(NEXT(addressing *, "bind"), fd, address, size);
}
