#include "sandbox/init/child.h"

#include "common/buffer.h"
#include "sandbox/init/init.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <unistd.h>

#define RECORDS_PIPE_SIZE (256 * KIB)

static int make_pipes(int *ours, int *theirs)
{
    for (int number = CHILD_STDOUT; number <= CHILD_CRASH; number++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) < 0)
            return -errno;
        bool we_write =
            number == CHILD_REQUESTS || number == CHILD_ANSWERS || number == CHILD_DEBUG;
        ours[number] = ends[we_write];
        theirs[number] = ends[!we_write];
        fcntl(ours[number], F_SETFL, O_NONBLOCK);
    }
    /* Nobody reads this one until the interpreter is dead, so a long report must not block it. */
    fcntl(theirs[CHILD_CRASH], F_SETFL, O_NONBLOCK);
    /* Only for speed: a user who is over the quota of pipe memory keeps the default size. */
    fcntl(ours[CHILD_RECORDS], F_SETPIPE_SZ, RECORDS_PIPE_SIZE);
    return 0;
}

static int make_ordering_fds(int *ours, int *theirs)
{
    theirs[CHILD_PENDING] = ours[CHILD_PENDING] = epoll_create1(EPOLL_CLOEXEC);
    theirs[CHILD_DRAINED] = ours[CHILD_DRAINED] = eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE);
    if (ours[CHILD_PENDING] < 0 || ours[CHILD_DRAINED] < 0)
        return -errno;
    for (int number = CHILD_STDOUT; number <= CHILD_STDERR; number++) {
        struct epoll_event event = {.events = EPOLLIN, .data.u32 = (uint32_t)number};
        if (epoll_ctl(ours[CHILD_PENDING], EPOLL_CTL_ADD, ours[number], &event) < 0)
            return -errno;
    }
    return 0;
}

/* When memory runs out, the interpreter must be the one to die, so that init can report it. */
static void volunteer_for_oom_kill(void)
{
    prctl(PR_SET_DUMPABLE, 1); /* or /proc/self is not ours to write */
    AUTO_CLOSE int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (fd >= 0)
        dprintf(fd, "1000");
}

static void preload(void)
{
    const char *others = getenv("LD_PRELOAD");
    AUTO_FREE char *all =
        alloc_format(INIT_PRELOAD "%s%s", others ? ":" : "", others ? others : "");
    setenv("LD_PRELOAD", all, true);
}

static _Noreturn void become_interpreter(int *theirs, const struct child *child, char **command)
{
    for (int number = CHILD_STDOUT; number < CHILD_FD_END; number++)
        theirs[number] = fcntl(theirs[number], F_DUPFD_CLOEXEC, CHILD_FD_END);
    int end = child->with_dumps ? CHILD_FD_END : child->warm ? CHILD_ANSWERS : CHILD_REQUESTS;
    for (int number = CHILD_STDOUT; number < end; number++)
        dup2(theirs[number], number);
    if (child->plain)
        dup2(theirs[CHILD_ANSWERS], STDIN_FILENO);
    if (child->with_dumps)
        preload();
    setsid(); /* an interrupt goes to this whole group, as it does with any kernel */
    volunteer_for_oom_kill();
    sigset_t none;
    sigemptyset(&none);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execvp(command[0], command);
    int status = errno == ENOENT ? 127 : 126; /* as a shell has it */
    dprintf(STDERR_FILENO, "cannot run %s: %s\n", command[0], strerror(errno));
    _exit(status);
}

int child_start(struct child *self, int shm, char **command)
{
    int theirs[CHILD_FD_END] = {[CHILD_SHM] = shm};
    int result = make_pipes(self->fds, theirs);
    if (result < 0 || (result = make_ordering_fds(self->fds, theirs)) < 0)
        return result;
    self->pid = fork();
    if (self->pid < 0)
        return -errno;
    if (self->pid == 0)
        become_interpreter(theirs, self, command);
    /* init keeps the writing ends of the pipes that it reads, so that those never hang up. */
    close(theirs[CHILD_REQUESTS]);
    close(theirs[CHILD_ANSWERS]);
    close(theirs[CHILD_DEBUG]);
    return 0;
}
