#include "sandbox/backend.h"

#include <errno.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

void tether_cut(struct tether *tether, bool wait)
{
    alloc_close_at(&tether->stream);
    alloc_close_at(&tether->control);
    if (wait && tether->launcher >= 0) {
        /* One from a pool is not this process's child. */
        siginfo_t ignored;
        TEMP_FAILURE_RETRY(poll(&(struct pollfd){tether->launcher, POLLIN, 0}, 1, -1));
        waitid(P_PIDFD, (id_t)tether->launcher, &ignored, WEXITED | WNOHANG);
    }
    alloc_close_at(&tether->launcher);
}
