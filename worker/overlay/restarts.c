/*
 * A signal ends a call that still waits for the broker, so `stat` could fail with EINTR, and a file
 * seem to be missing. Each handler therefore gets SA_RESTART. Where its program has not asked for
 * that, the calls that really wait are then given their EINTR by hand.
 */
#include "worker/overlay/host_paths.h"
#include "worker/preload/preload.h"

#include <errno.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/syscall.h>
#include <ucontext.h>

#ifdef __x86_64__

#define INSTRUCTION_SIZE 2

static struct sigaction asked[NSIG];

/* Those that SA_RESTART restarts, and that the broker does not get; see signal(7). */
static bool waits(const greg_t *registers)
{
    static const int calls[] = {SYS_read,     SYS_readv,    SYS_write,  SYS_writev,  SYS_ioctl,
                                SYS_wait4,    SYS_waitid,   SYS_accept, SYS_accept4, SYS_recvfrom,
                                SYS_recvmsg,  SYS_recvmmsg, SYS_sendto, SYS_sendmsg, SYS_sendmmsg,
                                SYS_sendfile, SYS_splice,   SYS_flock,  SYS_fcntl};
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++)
        if (registers[REG_RAX] == calls[i])
            return true;
    int operation = (int)registers[REG_RSI] & FUTEX_CMD_MASK;
    return registers[REG_RAX] == SYS_futex &&
           (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET);
}

/* To restart a call, Linux steps back to its instruction, which has left its own end in RCX. */
static void handle(int number, siginfo_t *details, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    if (registers[REG_RCX] == registers[REG_RIP] + INSTRUCTION_SIZE && waits(registers)) {
        registers[REG_RIP] += INSTRUCTION_SIZE;
        registers[REG_RAX] = -EINTR;
    }
    asked[number].sa_sigaction(number, details, context);
}

INTERPOSE(int, sigaction, int number, const struct sigaction *action, struct sigaction *old)
{
    bool is_valid = number > 0 && number < NSIG;
    struct sigaction before = asked[is_valid ? number : 0];
    struct sigaction restarting;
    if (is_valid && action && action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN &&
        !(action->sa_flags & SA_RESTART) && has_broker()) {
        restarting = asked[number] = *action;
        restarting.sa_sigaction = handle;
        restarting.sa_flags |= SA_RESTART | SA_SIGINFO;
        action = &restarting;
    }
    int result = NEXT(__typeof__(&sigaction), "sigaction")(number, action, old);
    if (result == 0 && old && old->sa_sigaction == handle)
        *old = before;
    return result;
}

INTERPOSE(sighandler_t, signal, int number, sighandler_t handler)
{
    sighandler_t old = NEXT(__typeof__(&signal), "signal")(number, handler);
    return (void *)old == (void *)handle ? asked[number].sa_handler : old;
}

#endif
