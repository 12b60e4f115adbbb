#include "sandbox/launcher/container.h"

#include "common/os/path.h"
#include "common/os/tree.h"
#include "sandbox/launcher/container_setup.h"
#include "sandbox/launcher/handles.h"
#include "sandbox/launcher/pids.h"
#include "sandbox/limits/limits.h"
#include "sandbox/mounts/denials.h"
#include "sandbox/mounts/masks.h"
#include "sandbox/mounts/replay_overlay.h"
#include "sandbox/mounts/rootfs.h"
#include "sandbox/network/dns.h"
#include "sandbox/network/proxy.h"
#include "sandbox/policy/backend.h"
#include "sandbox/policy/hints.h"
#include "sandbox/state/changes.h"
#include "sandbox/state/session_dir.h"
#include "sandbox/workspace/workspace.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/pidfd.h>
#include <sys/wait.h>
#include <unistd.h>

/*
 * To count what the processes have used takes longer than a quick request. So that is done only for
 * one that has run this long, and it is charged from then on.
 */
#define QUICK_TIME (5 * MSEC)
/* But among quick requests it is still done this often. */
#define RECOUNT_TIME (100 * MSEC)
#define MAX_REVIEW_SIZE (1 * MIB)

struct enclosure {
    struct loop *loop;
    struct spec *spec;
    struct outcome *outcome;
    struct view view;
    struct identity identity;
    struct limits *limits;
    struct workspace *workspace;
    struct proxy *proxy;
    pid_t pid;
    int init; /* a pidfd */
    int handles[HANDLE_COUNT];
    struct watch lookups;
    struct denials denials;
    bool shielded;
    bool has_new_hidden;
    struct timer baseline;
    usec_t counted;
};

/* What a child wrote before it closed `fd` is its error. */
static int read_verdict(int fd, struct error *error)
{
    AUTO_BUFFER struct buffer text = {0};
    while (buffer_read(&text, fd, sizeof error->text) > 0)
        continue;
    return buffer_size(&text) ? error_set(error, "%s", buffer_string(&text)) : 0;
}

static void on_lookup(void *context)
{
    struct enclosure *self = context;
    struct endpoint wanted;
    if (dns_refuse(self->handles[HANDLE_DNS], &wanted) && !self->shielded)
        outcome_add_refused(self->outcome, wanted.host);
}

/* What was used until now belongs to no request. */
static void take_baseline(void *context)
{
    struct enclosure *self = context;
    limits_report(self->limits, self->outcome);
    self->outcome->cpu = 0;
}

static void report_limits(struct enclosure *self, bool in_full)
{
    bool was_quick = self->baseline.running && !in_full;
    loop_stop_timer(self->loop, &self->baseline);
    if (was_quick && self->counted) {
        limits_glance(self->limits, self->outcome);
    } else {
        limits_report(self->limits, self->outcome);
        self->outcome->cpu = was_quick ? 0 : self->outcome->cpu;
        self->counted = units_now();
    }
    /* After the answer, which does not wait for it. */
    if (units_now() - self->counted > RECOUNT_TIME) {
        self->counted = units_now();
        loop_start_timer(self->loop, &self->baseline, 0);
    }
}

static char *transient_folder(const struct enclosure *self)
{
    return alloc_format("%s/" STORE_TRANSIENT, self->spec->store);
}

static struct overlay overlay_of(const struct enclosure *self)
{
    return (struct overlay){self->handles[HANDLE_OVERLAY], self->handles + HANDLE_REFRESHER,
                            self->workspace ? 1 + self->view.overlays.count : 0,
                            self->view.lacks_top};
}

static int open_workspace(struct enclosure *self, struct error *error)
{
    AUTO_STRLIST struct strlist masked = {0};
    strlist_extend(&masked, &self->view.whiteouts);
    for (size_t i = 0; i < self->view.stand_in_count; i++)
        strlist_add(&masked, self->view.stand_ins[i].path);
    self->workspace = workspace_new(
        self->spec, &(struct workspace_plan){&masked, &self->view.overlays}, self->outcome, error);
    if (!self->spec->restarted && !self->spec->is_warm)
        workspace_announce(self->workspace);
    return self->workspace ? 0 : -EIO;
}

static int serve(struct enclosure *self, struct error *error)
{
    const int *handles = self->handles;
    workspace_attach(self->workspace, overlay_of(self));
    denials_look_at_home(&self->denials, self->spec, self->outcome);
    self->lookups = (struct watch){.callback = on_lookup, .context = self};
    loop_watch(self->loop, &self->lookups, handles[HANDLE_DNS], EPOLLIN);
    if (handles[HANDLE_PROXY] >= 0 &&
        !(self->proxy = proxy_start(self->loop, take_fd(&self->handles[HANDLE_PROXY]),
                                    &self->spec->hosts, &self->identity, error)))
        return -EIO;
    return limits_watch(self->limits, self->init, handles[HANDLE_PROC], handles[HANDLE_SHM], error);
}

static int guide_child(struct enclosure *self, int child, struct buffer *warning,
                       struct error *error)
{
    if (identity_map(&self->identity, self->pid, error) < 0)
        return error_advise(error, remedy_for_namespaces());
    dprintf(child, CONFINE_GO);
    /* Meanwhile the child builds its file system. */
    AUTO_RIGHTS struct rights doors = {0};
    if (!(self->limits = limits_new(self->spec, warning, error)))
        return -EIO;
    struct error joining;
    int joined = limits_attach(self->limits, self->pid, &doors, &joining);
    if (handles_receive(child, self->spec, &self->view, self->handles, error) < 0)
        return -EIO;
    if (joined < 0)
        return error_set(error, "%s", joining.text);
    if (serve(self, error) < 0)
        return -EIO;
    rights_send(
        child,
        slice_of(limits_need_process_rlimit(self->limits) ? CONFINE_GO_AND_COUNT : CONFINE_GO),
        &doors);
    return read_verdict(child, error);
}

struct enclosure *enclosure_new(struct loop *loop, struct spec *spec, struct outcome *outcome)
{
    struct enclosure *self = alloc_zeroed(sizeof *self);
    *self = (struct enclosure){.loop = loop,
                               .spec = spec,
                               .outcome = outcome,
                               .identity = identity_of_sandbox(),
                               .init = -1,
                               .baseline = {.callback = take_baseline, .context = self}};
    for (size_t i = 0; i < HANDLE_COUNT; i++)
        self->handles[i] = -1;
    return self;
}

int enclosure_start(struct enclosure *enclosure, int stream, struct buffer *warning,
                    struct error *error)
{
    struct spec *spec = enclosure->spec;
    AUTO_FREE char *transient = transient_folder(enclosure);
    tree_remove(AT_FDCWD, transient);
    if (view_plan(&enclosure->view, spec, error) < 0)
        return -EINVAL;
    if (enclosure->identity.privileged)
        rootfs_lend(&enclosure->view, &enclosure->identity);
    if (spec_has_overlay(spec) && open_workspace(enclosure, error) < 0)
        return -EIO;
    struct confinement confinement = {.spec = spec,
                                      .view = &enclosure->view,
                                      .identity = enclosure->identity,
                                      .stream = stream,
                                      .launcher = -1,
                                      .log = -1};
    enclosure->pid = confine_start(&confinement, error);
    if (enclosure->pid < 0)
        return -EIO;
    AUTO_CLOSE int child = confinement.launcher;
    enclosure->init = pidfd_open(enclosure->pid, 0);
    if (enclosure->init < 0)
        return error_errno(error, "cannot watch the sandbox");
    return guide_child(enclosure, child, warning, error);
}

static bool has_ended(const struct enclosure *self)
{
    return poll(&(struct pollfd){self->init, POLLIN, 0}, 1, 0) != 0;
}

/* Entering a user namespace is for good, so a child does it. */
static int visit(struct enclosure *self, int (*task)(struct view *, struct error *),
                 struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(error, "cannot create a pipe");
    AUTO_CLOSE int verdict = ends[0];
    limits_hold(self->limits, true);
    pid_t pid = fork();
    if (pid == 0) {
        /* ESRCH: the sandbox is dying, which its stream is about to say. */
        int result = setns(self->init, CLONE_NEWUSER | CLONE_NEWNS) < 0
                         ? error_errno(error, "cannot enter the sandbox")
                         : identity_assume(&self->identity, error);
        if (result != -ESRCH && (result < 0 || task(&self->view, error) < 0))
            dprintf(ends[1], "%s", error->text);
        _exit(EXIT_SUCCESS);
    }
    limits_hold(self->limits, false);
    alloc_close_at(&ends[1]);
    int status;
    if (pid < 0 || waitpid(pid, &status, 0) < 0)
        return error_errno(error, "cannot run a helper");
    return status ? error_set(error, "a helper was killed") : read_verdict(verdict, error);
}

static int follow_secrets(struct enclosure *self, struct error *error)
{
    struct overlay overlay = overlay_of(self);
    int result = masks_follow(&self->view, self->spec, self->has_new_hidden, error);
    self->has_new_hidden = false;
    if (result > 0 && (result = visit(self, rootfs_hide, error)) == 0) {
        overlay_forget_lookups(&overlay);
        if (masks_cover_shown(&self->view, self->spec, overlay.root))
            result = visit(self, rootfs_hide, error);
    }
    return result < 0 ? error_wrap(error, "cannot hide the secrets that are new in the project")
                      : 0;
}

static int refresh(struct enclosure *self, uint64_t mark, struct error *error)
{
    if (follow_secrets(self, error) < 0)
        return -EIO;
    workspace_refresh(self->workspace, mark);
    loop_start_timer(self->loop, &self->baseline, QUICK_TIME);
    return 0;
}

static void explain(struct enclosure *self, const struct step_options *options)
{
    AUTO_STRLIST struct strlist refused = {0};
    proxy_take_refusals(self->proxy, &refused);
    for (size_t i = 0; i < refused.count; i++)
        outcome_add_refused(self->outcome, refused.items[i]);
    denials_explain(&self->denials, self->spec, &self->view, &options->words, self->outcome);
    denials_look_at_home(&self->denials, self->spec, self->outcome);
}

static enum publishing choose_publishing(const struct enclosure *self, bool in_order)
{
    /* These limits cut a file short without ending its writer. */
    if (self->outcome->hits & (LIMIT_BIT(LIMIT_DISK) | LIMIT_BIT(LIMIT_FILE_SIZE)))
        return PUBLISH_NONE;
    return in_order && !(self->outcome->hits & LIMIT_BIT(LIMIT_MEMORY)) ? PUBLISH_ALL
                                                                        : PUBLISH_CLOSED;
}

static void review(struct enclosure *self, const struct step_options *options)
{
    const struct spec *spec = self->spec;
    struct review_answer *answer = &self->outcome->answer;
    struct error error;
    AUTO_FREE char *text = alloc_zeroed(MAX_REVIEW_SIZE + 1);
    char *project[] = {spec->project, spec->project_state, NULL};
    struct changes changes = {.action = options->words.items[0],
                              .folder = spec->folder,
                              .projects = {project, 2},
                              .session = basename(spec->held),
                              .paths = {options->words.items + 1, options->words.count - 1},
                              .is_for_cell = true,
                              .expected = options->subject,
                              .out = fmemopen(text, MAX_REVIEW_SIZE, "w")};
    if (!changes.out)
        return;
    if (changes_review(&changes, &error) < 0)
        strlist_add(&changes.failures, error.text);
    if (fclose(changes.out) != 0 || strlen(text) + 1 >= MAX_REVIEW_SIZE)
        strlist_add(&changes.failures, "the rest is left out; run `redoubt changes` in a terminal");
    strlist_add(&answer->text, text);
    answer->failures = changes.failures;
    answer->handled = changes.handled;
    answer->token = changes.token;
    workspace_refresh(self->workspace, 0);
}

static int move_shield(struct enclosure *self, bool raise, struct error *error)
{
    if (raise && refresh(self, 0, error) < 0)
        return -EIO;
    if (visit(self, raise ? shield_raise : shield_lower, error) < 0)
        return error_wrap(error, "cannot shield the session's files from a replay");
    self->shielded = raise;
    proxy_set_closed(self->proxy, raise);
    if (!raise) {
        /* The user has heard of the limits that these cells hit. */
        struct outcome repeated = {0};
        AUTO_FREE char *transient = transient_folder(self);
        tree_remove(AT_FDCWD, transient);
        limits_report(self->limits, &repeated);
    }
    return 0;
}

static int settle(struct enclosure *self, bool after_death, const struct step_options *options,
                  struct error *error)
{
    if (after_death && self->shielded && move_shield(self, false, error) < 0)
        return -EIO;
    if (after_death && !backend_is_nested(self->spec->backend)) {
        limits_hold(self->limits, true);
        pids_rewind(self->init);
        limits_hold(self->limits, false);
    }
    report_limits(self, after_death);
    explain(self, options);
    workspace_settle(self->workspace, choose_publishing(self, !after_death), options->subject);
    /* Only the end of the sandbox frees what a runaway has put into shared memory. */
    if (after_death && (self->outcome->hits & LIMIT_BIT(LIMIT_MEMORY)) &&
        limits_is_clogged(self->limits))
        enclosure_stop(self);
    /* So that the search of many new files is charged to the cell that made them. */
    return self->outcome->changed_files && !after_death ? follow_secrets(self, error) : 0;
}

int enclosure_take_step(struct enclosure *enclosure, enum sandbox_step step,
                        const struct step_options *options, struct error *error)
{
    switch (step) {
    case STEP_REFRESH:
        return refresh(enclosure, options->mark, error);
    case STEP_SETTLE:
    case STEP_HOLD:
        return settle(enclosure, step == STEP_HOLD, options, error);
    case STEP_TAKE_BACK:
    case STEP_MAKE_AGAIN:
        workspace_reverse(enclosure->workspace, step, options);
        return 0;
    case STEP_REVIEW:
        review(enclosure, options);
        return 0;
    default:
        return move_shield(enclosure, step == STEP_RAISE_SHIELD, error);
    }
}

int enclosure_adopt(struct enclosure *enclosure, const struct spec *takers, struct error *error)
{
    struct spec *spec = enclosure->spec;
    limits_hold(enclosure->limits, true);
    spec_adopt(spec, takers);
    limits_hold(enclosure->limits, false);
    enclosure->has_new_hidden = true;
    workspace_announce(enclosure->workspace);
    return spec->files == FILES_GUARDED
               ? layer_note_hidden(spec->held, spec->project, &spec->hidden, error)
               : 0;
}

void enclosure_exempt(struct enclosure *enclosure, struct slice pids)
{
    limits_exempt(enclosure->limits, pids);
}

void enclosure_doze(struct enclosure *enclosure, bool dozes)
{
    limits_doze(enclosure->limits, dozes);
}

bool enclosure_runs_command(const struct enclosure *enclosure)
{
    /* It is init's first child. init outlasts it for as long as output waits to be read. */
    return faccessat(enclosure->handles[HANDLE_PROC], "2", F_OK, 0) == 0;
}

void enclosure_stop(struct enclosure *enclosure)
{
    if (enclosure->init < 0 || has_ended(enclosure))
        return;
    /* First, since what dies with init is counted nowhere. */
    if (enclosure->limits)
        limits_report(enclosure->limits, enclosure->outcome);
    pidfd_send_signal(enclosure->init, SIGKILL, NULL, 0);
}

void enclosure_end(struct enclosure *enclosure, bool in_order, const struct step_options *options)
{
    enclosure_stop(enclosure);
    /* Linux ends every other process of the namespace before init can be reaped. */
    struct rusage usage;
    if (enclosure->init >= 0 && wait4(enclosure->pid, NULL, 0, &usage) > 0 && enclosure->limits) {
        limits_conclude(enclosure->limits, &usage, enclosure->outcome);
        explain(enclosure, options);
        workspace_finish(enclosure->workspace, choose_publishing(enclosure, in_order));
    }
}

void enclosure_free(struct enclosure *enclosure)
{
    loop_stop_timer(enclosure->loop, &enclosure->baseline);
    limits_free(enclosure->limits);
    proxy_stop(enclosure->proxy);
    loop_watch(enclosure->loop, &enclosure->lookups, enclosure->lookups.fd, 0);
    /* These keep the overlay mounted, so they go before its layer is given up. */
    for (size_t i = 0; i < HANDLE_COUNT; i++)
        alloc_close_at(&enclosure->handles[i]);
    workspace_free(enclosure->workspace);
    alloc_close_at(&enclosure->init);
    view_free(&enclosure->view);
    denials_free(&enclosure->denials);
    free(enclosure);
}
