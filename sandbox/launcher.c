#include "sandbox/launcher.h"

#include "common/link.h"
#include "sandbox/cgroup.h"
#include "sandbox/confine.h"
#include "sandbox/rootfs.h"
#include "sandbox/shield.h"
#include "sandbox/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/pidfd.h>
#include <sys/wait.h>
#include <unistd.h>

struct launcher {
    struct loop *loop;
    struct link control;
    struct spec spec;
    struct view view;
    struct identity identity;
    struct cgroups *cgroups;
    int init; /* a pidfd */
    struct watch init_exit;
};

static void tell(struct launcher *self, enum launcher_frame type, const char *text)
{
    link_send(&self->control, type, 0, slice_of(text));
}

/* What a child wrote before it closed `fd` is its error. */
static int read_verdict(int fd, struct error *error)
{
    AUTO_BUFFER struct buffer text = {0};
    while (buffer_read(&text, fd, sizeof error->text) > 0)
        continue;
    return buffer_size(&text) ? error_set(error, "%s", buffer_string(&text)) : 0;
}

static int create_limits(struct launcher *self, struct error *error)
{
    self->cgroups = cgroups_create(&self->spec, error);
    if (self->cgroups)
        return 0;
    if (self->spec.limits == LIMITS_CGROUP)
        return error_advise(error,
                            "--limits cgroup needs one; --limits auto falls back to rlimits.");
    AUTO_FREE char *warning = alloc_format(
        "%s. Limits fall back to rlimits: --memory holds for each process, not for their sum, "
        "and passing it raises MemoryError.",
        error->text);
    tell(self, LAUNCHER_WARNING, warning);
    return 0;
}

static void on_init_exit(void *context)
{
    struct launcher *self = context;
    loop_quit(self->loop);
}

static int guide_child(struct launcher *self, pid_t pid, int child, struct error *error)
{
    if (identity_map(&self->identity, pid, error) < 0)
        return -EPERM;
    dprintf(child, ".");
    /* Joining takes some milliseconds, in which the child builds its file system. */
    if (self->cgroups && cgroups_attach(self->cgroups, pid, error) < 0) {
        pidfd_send_signal(self->init, SIGKILL, NULL, 0);
        read_verdict(child, error);
        return -EPERM;
    }
    dprintf(child, ".");
    return read_verdict(child, error);
}

static int start(struct launcher *self, struct slice encoded, struct error *error)
{
    if (!spec_decode(&self->spec, encoded))
        return error_set(error, "the launcher cannot read its orders");
    AUTO_FREE char *transient = alloc_format("%s/" STORE_TRANSIENT, self->spec.store);
    tree_remove(AT_FDCWD, transient);
    view_plan(&self->view, &self->spec);
    if (self->identity.privileged)
        rootfs_lend(&self->view, &self->identity);
    if (create_limits(self, error) < 0)
        return -EPERM;

    AUTO_CLOSE int stream = LAUNCHER_STREAM_FD;
    struct confinement confinement = {&self->spec,    &self->view, self->identity,
                                      !self->cgroups, stream,      -1};
    pid_t pid = confine_start(&confinement, error);
    if (pid < 0)
        return pid;
    AUTO_CLOSE int child = confinement.launcher;
    self->init = pidfd_open(pid, 0);
    if (self->init < 0)
        return error_errno(error, "cannot watch the sandbox");
    self->init_exit = (struct watch){.callback = on_init_exit, .context = self};
    loop_watch(self->loop, &self->init_exit, self->init, EPOLLIN);
    return guide_child(self, pid, child, error);
}

/* Entering a user namespace is for good, so a child of the launcher does it. */
static int visit(struct launcher *self, int (*task)(struct view *, struct error *),
                 struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(error, "cannot create a pipe");
    AUTO_CLOSE int verdict = ends[0];
    pid_t pid = fork();
    if (pid == 0) {
        int result = setns(self->init, CLONE_NEWUSER | CLONE_NEWNS) < 0
                         ? error_errno(error, "cannot enter the sandbox")
                         : identity_assume(&self->identity, error);
        if (result < 0 || task(&self->view, error) < 0)
            dprintf(ends[1], "%s", error->text);
        _exit(EXIT_SUCCESS);
    }
    alloc_close_at(&ends[1]);
    int status;
    if (pid < 0 || waitpid(pid, &status, 0) < 0)
        return error_errno(error, "cannot run a helper");
    return status ? error_set(error, "a helper was killed") : read_verdict(verdict, error);
}

static int move_shield(struct launcher *self, bool raise, struct error *error)
{
    if (visit(self, raise ? shield_raise : shield_lower, error) < 0)
        return error_wrap(error, "cannot shield the session's files from a replay");
    tell(self, LAUNCHER_SHIELD_MOVED, "");
    return 0;
}

static void on_order(void *context, const struct frame *frame)
{
    struct launcher *self = context;
    struct error error;
    int result = 0;
    if (frame->type == LAUNCHER_START)
        result = start(self, frame->payload, &error);
    else if (frame->type != LAUNCHER_KILL)
        result = move_shield(self, frame->type == LAUNCHER_RAISE_SHIELD, &error);
    if (result < 0)
        tell(self, LAUNCHER_FAILURE, error.text);
    if (result < 0 || frame->type == LAUNCHER_KILL)
        loop_quit(self->loop);
}

static void on_kernel_gone(void *context, int code)
{
    struct launcher *self = context;
    (void)code;
    loop_quit(self->loop);
}

static void clean_up(struct launcher *self)
{
    if (self->init >= 0) {
        /* Linux ends every other process of the namespace before init can be reaped. */
        siginfo_t status;
        pidfd_send_signal(self->init, SIGKILL, NULL, 0);
        waitid(P_PIDFD, (id_t)self->init, &status, WEXITED);
    }
    if (self->cgroups && cgroups_ran_out_of_memory(self->cgroups))
        tell(self, LAUNCHER_OUT_OF_MEMORY, "");
    cgroups_remove(self->cgroups);
    if (!link_is_open(&self->control) && self->spec.store)
        tree_remove(AT_FDCWD, self->spec.store);
    view_free(&self->view);
    spec_free(&self->spec);
    link_free(&self->control);
    loop_free(self->loop);
}

int launcher_main(void)
{
    /* Some clients signal each descendant of the kernel. The kernel says when this one ends. */
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);

    struct error error;
    struct launcher self = {
        .loop = loop_new(&error),
        .control = {.on_frame = on_order, .on_end = on_kernel_gone, .context = &self},
        .identity = identity_of_sandbox(),
        .init = -1,
    };
    if (!self.loop) {
        log_line("%s", error.text);
        return EXIT_FAILURE;
    }
    link_open(&self.control, self.loop, LAUNCHER_CONTROL_FD);
    loop_run(self.loop);
    clean_up(&self);
    return EXIT_SUCCESS;
}
