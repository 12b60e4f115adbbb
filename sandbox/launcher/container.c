#include "sandbox/launcher/container.h"

#include "common/os/descendants.h"
#include "common/os/tree.h"
#include "sandbox/control/hints.h"
#include "sandbox/launcher/container_setup.h"
#include "sandbox/launcher/gateway.h"
#include "sandbox/launcher/pid_reuse.h"
#include "sandbox/launcher/snapshot_steps.h"
#include "sandbox/limits/limits.h"
#include "sandbox/mounts/denials.h"
#include "sandbox/mounts/masks.h"
#include "sandbox/mounts/mount_rules.h"
#include "sandbox/mounts/replay_overlay.h"
#include "sandbox/mounts/rootfs.h"
#include "sandbox/policy/backend.h"
#include "sandbox/snapshots/saved_values.h"
#include "sandbox/state/changes.h"
#include "sandbox/state/session_dir.h"
#include "sandbox/workspace/workspace.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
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

struct container {
    struct loop *loop;
    struct spec *spec;
    struct status_report *status;
    struct mount_plan plan;
    struct idmap ids;
    struct limits *limits;
    struct workspace *workspace;
    struct snapshot_steps snapshots;
    struct gateway gateway;
    struct broker_handle *broker; /* or NULL */
    pid_t pid;                    /* of init, or of the broker */
    int init;                     /* a pidfd for the same */
    int handles[HANDLE_COUNT];
    struct denials denials;
    bool overlaid;
    bool has_new_hidden;
    struct timer baseline;
    usec_t counted;
};

/* What a child wrote before it closed `fd` is its error. */
static int read_error(int fd, struct error *error)
{
    AUTO_BUFFER text = {0};
    while (buffer_read(&text, fd, sizeof error->text) > 0)
        continue;
    return buffer_size(&text) ? error_set(error, "%s", buffer_string(&text)) : 0;
}

/* What was used until now belongs to no request. */
static void take_baseline(void *context)
{
    struct container *self = context;
    limits_report(self->limits, self->status);
    self->status->cpu = 0;
}

static void report_limits(struct container *self, bool in_full)
{
    bool was_quick = self->baseline.running && !in_full;
    loop_stop_timer(self->loop, &self->baseline);
    if (was_quick && self->counted) {
        limits_glance(self->limits, self->status);
    } else {
        limits_report(self->limits, self->status);
        self->status->cpu = was_quick ? 0 : self->status->cpu;
        self->counted = units_now();
    }
    /* After the answer, which does not wait for it. */
    if (units_now() - self->counted > RECOUNT_TIME) {
        self->counted = units_now();
        loop_start_timer(self->loop, &self->baseline, 0);
    }
}

static char *transient_folder(const struct container *self)
{
    return alloc_format("%s/" SESSION_DIR_TRANSIENT, self->spec->session_dir);
}

static struct overlay overlay_of(const struct container *self)
{
    return (struct overlay){self->handles[HANDLE_OVERLAY], self->handles + HANDLE_REFRESHER,
                            self->workspace ? 1 + self->plan.overlays.count : 0,
                            self->plan.lacks_top};
}

static int open_workspace(struct container *self, struct error *error)
{
    AUTO_STRLIST masked = {0};
    strlist_extend(&masked, &self->plan.whiteouts);
    for (size_t i = 0; i < self->plan.stand_in_count; i++)
        strlist_add(&masked, self->plan.stand_ins[i].path);
    self->workspace = workspace_new(
        self->spec, &(struct workspace_plan){&masked, &self->plan.overlays}, self->status, error);
    if (!self->spec->restarted && !self->spec->is_warm)
        workspace_announce(self->workspace);
    return self->workspace ? 0 : -EIO;
}

static int serve(struct container *self, struct error *error)
{
    const int *handles = self->handles;
    workspace_attach(self->workspace, overlay_of(self));
    self->snapshots = (struct snapshot_steps){self->spec, self->workspace, .status = self->status};
    if (!self->spec->is_warm)
        snapshot_steps_open(&self->snapshots, &self->plan, handles[HANDLE_SHM]);
    if (*self->spec->imported && !self->spec->restarted &&
        snapshot_steps_import_all(&self->snapshots, error) < 0)
        return -EIO;
    denials_look_at_home(&self->denials, self->spec, self->status);
    int loopback = self->broker ? take_fd(&self->broker->channels[BROKER_LOOPBACK]) : -1;
    if (gateway_start(&self->gateway, self->handles, loopback, &self->ids, error) < 0)
        return -EIO;
    return limits_watch(self->limits, self->init,
                        (struct proc){handles[HANDLE_PROC], self->broker ? self->pid : 0},
                        self->broker ? -1 : handles[HANDLE_SHM], error);
}

static int guide_child(struct container *self, int child, struct buffer *warning,
                       struct error *error)
{
    if (!self->broker && idmap_map(&self->ids, self->pid, error) < 0)
        return error_advise(error, hints_for_namespaces());
    dprintf(child, SETUP_GO);
    /* Meanwhile the child builds its file system. */
    AUTO_FD_PASSING entries = {0};
    if (!(self->limits = limits_new(self->spec, warning, error)))
        return -EIO;
    struct error joining;
    int joined = limits_attach(self->limits, self->pid, &entries, &joining);
    if (!self->broker && handles_receive(child, self->spec, &self->plan, self->handles, error) < 0)
        return -EIO;
    if (joined < 0)
        return error_set(error, "%s", joining.text);
    if (serve(self, error) < 0)
        return -EIO;
    fd_passing_send(
        child, slice_of(limits_need_process_rlimit(self->limits) ? SETUP_GO_AND_COUNT : SETUP_GO),
        &entries);
    return read_error(child, error);
}

struct container *container_new(struct loop *loop, struct spec *spec, struct status_report *status)
{
    struct container *self = alloc_zeroed(sizeof *self);
    *self = (struct container){.loop = loop,
                               .spec = spec,
                               .status = status,
                               .gateway = {.loop = loop, .spec = spec, .status = status},
                               .ids = idmap_of_sandbox(),
                               .init = -1,
                               .baseline = {.callback = take_baseline, .context = self}};
    for (size_t i = 0; i < HANDLE_COUNT; i++)
        self->handles[i] = -1;
    return self;
}

int container_start(struct container *self, int stream, struct buffer *warning, struct error *error)
{
    struct spec *spec = self->spec;
    AUTO_FREE char *transient = transient_folder(self);
    tree_remove(AT_FDCWD, transient);
    if (mount_rules_apply(&self->plan, spec, error) < 0)
        return -EINVAL;
    bool has_broker = spec->traits & BACKEND_HAS_BROKER;
    idmap_use_own_ids(has_broker);
    if (self->ids.privileged && !has_broker)
        rootfs_lend(&self->plan, &self->ids);
    if (spec_has_overlay(spec) && open_workspace(self, error) < 0)
        return -EIO;
    /* So that a sandbox whose broker is killed leaves its processes here. */
    if (has_broker &&
        (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ||
         !(self->broker = broker_handle_new(spec, &self->plan, self->handles, error))))
        return -EIO;
    struct container_setup setup = {.spec = spec,
                                    .broker = self->broker,
                                    .plan = &self->plan,
                                    .ids = self->ids,
                                    .stream = stream,
                                    .launcher = -1,
                                    .log = -1};
    self->pid = container_setup_start(&setup, error);
    if (self->pid < 0)
        return -EIO;
    AUTO_CLOSE int child = setup.launcher;
    if (self->broker)
        broker_handle_let_go(self->broker);
    self->init = pidfd_open(self->pid, 0);
    if (self->init < 0)
        return error_errno(error, "cannot watch the sandbox");
    return guide_child(self, child, warning, error);
}

static bool has_ended(const struct container *self)
{
    return poll(&(struct pollfd){self->init, POLLIN, 0}, 1, 0) != 0;
}

/* Entering a user namespace is for good, so a child does it. */
static int visit(struct container *self, int (*task)(struct mount_plan *, struct error *),
                 struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(error, "cannot create a pipe");
    AUTO_CLOSE int reader = ends[0];
    limits_hold(self->limits, true);
    pid_t pid = fork();
    if (pid == 0) {
        /* ESRCH: the sandbox is dying, which its stream is about to say. */
        int result = setns(self->init, CLONE_NEWUSER | CLONE_NEWNS) < 0
                         ? error_errno(error, "cannot enter the sandbox")
                         : idmap_assume(&self->ids, error);
        if (result != -ESRCH && (result < 0 || task(&self->plan, error) < 0))
            dprintf(ends[1], "%s", error->text);
        _exit(EXIT_SUCCESS);
    }
    limits_hold(self->limits, false);
    alloc_close_at(&ends[1]);
    int status;
    if (pid < 0 || waitpid(pid, &status, 0) < 0)
        return error_errno(error, "cannot run a helper");
    return status ? error_set(error, "a helper was killed") : read_error(reader, error);
}

static int follow_secrets(struct container *self, struct error *error)
{
    struct overlay overlay = overlay_of(self);
    int result = masks_follow(&self->plan, self->spec, self->has_new_hidden, error);
    self->has_new_hidden = false;
    if (result > 0 && self->broker) {
        result = broker_handle_show(self->broker, &self->plan, self->overlaid, error);
    } else if (result > 0 && (result = visit(self, rootfs_hide, error)) == 0) {
        overlay_forget_lookups(&overlay);
        if (masks_cover_shown(&self->plan, self->spec, overlay.root))
            result = visit(self, rootfs_hide, error);
    }
    return result < 0 ? error_wrap(error, "cannot hide the secrets that are new in the project")
                      : 0;
}

static int refresh(struct container *self, uint64_t mark, struct error *error)
{
    if (follow_secrets(self, error) < 0)
        return -EIO;
    workspace_refresh(self->workspace, mark);
    loop_start_timer(self->loop, &self->baseline, QUICK_TIME);
    return 0;
}

static void explain(struct container *self, const struct step_options *options)
{
    gateway_report(&self->gateway);
    denials_explain(&self->denials, self->spec, &self->plan, &options->words, self->status);
    denials_look_at_home(&self->denials, self->spec, self->status);
}

static enum publishing choose_publishing(const struct container *self, bool in_order)
{
    /* These limits cut a file short without ending its writer. */
    if (self->status->hits & (LIMIT_BIT(LIMIT_DISK) | LIMIT_BIT(LIMIT_FILE_SIZE)))
        return PUBLISH_NONE;
    return in_order && !(self->status->hits & LIMIT_BIT(LIMIT_MEMORY)) ? PUBLISH_ALL
                                                                       : PUBLISH_CLOSED;
}

static void review(struct container *self, const struct step_options *options)
{
    const struct spec *spec = self->spec;
    struct review_answer *answer = &self->status->answer;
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
    answer->listed = changes.listed;
    answer->handled = changes.handled;
    answer->token = changes.token;
    workspace_refresh(self->workspace, 0);
}

static int move_overlay(struct container *self, bool raise, struct error *error)
{
    if (raise && refresh(self, 0, error) < 0)
        return -EIO;
    if ((self->broker
             ? broker_handle_show(self->broker, &self->plan, raise, error)
             : visit(self, raise ? replay_overlay_raise : replay_overlay_lower, error)) < 0)
        return error_wrap(error, "cannot protect the session's files from a replay");
    self->overlaid = raise;
    gateway_set_closed(&self->gateway, raise);
    if (!raise) {
        /* The user has heard of the limits that these cells hit. */
        struct status_report repeated = {0};
        AUTO_FREE char *transient = transient_folder(self);
        tree_remove(AT_FDCWD, transient);
        limits_report(self->limits, &repeated);
    }
    return 0;
}

static int flush(struct container *self, bool after_death, const struct step_options *options,
                 struct error *error)
{
    if (after_death && self->overlaid && move_overlay(self, false, error) < 0)
        return -EIO;
    if (after_death && !(self->spec->traits & (BACKEND_IS_NESTED | BACKEND_HAS_BROKER))) {
        limits_hold(self->limits, true);
        pid_reuse_rewind(self->init);
        limits_hold(self->limits, false);
    }
    report_limits(self, after_death);
    explain(self, options);
    workspace_flush(self->workspace, choose_publishing(self, !after_death), options->subject);
    /* Only the end of the sandbox frees what a runaway has put into shared memory. */
    if (after_death && (self->status->hits & LIMIT_BIT(LIMIT_MEMORY)) &&
        limits_is_clogged(self->limits))
        container_stop(self);
    /* So that the search of many new files is charged to the cell that made them. */
    return self->status->changed_files && !after_death ? follow_secrets(self, error) : 0;
}

int container_take_step(struct container *self, enum sandbox_step step,
                        const struct step_options *options, struct error *error)
{
    switch (step) {
    case STEP_REFRESH:
        return refresh(self, options->mark, error);
    case STEP_FLUSH:
    case STEP_HOLD:
        return flush(self, step == STEP_HOLD, options, error);
    case STEP_TAKE_BACK:
    case STEP_MAKE_AGAIN:
        workspace_reverse(self->workspace, step, options);
        return 0;
    case STEP_SNAPSHOT:
    case STEP_ROLL_BACK:
    case STEP_EXPORT:
    case STEP_IMPORT:
        snapshot_steps_take(&self->snapshots, step, options);
        return 0;
    case STEP_REVIEW:
        review(self, options);
        return 0;
    default:
        if (step == STEP_RAISE_OVERLAY && options->subject)
            saved_values_copy_inherited(self->spec->saved);
        return move_overlay(self, step == STEP_RAISE_OVERLAY, error);
    }
}

int container_adopt(struct container *self, const struct spec *adopted, struct error *error)
{
    struct spec *spec = self->spec;
    limits_hold(self->limits, true);
    spec_adopt(spec, adopted);
    limits_hold(self->limits, false);
    self->has_new_hidden = true;
    /* The folder of saved values has moved. */
    if (self->broker && broker_handle_show(self->broker, &self->plan, false, error) < 0)
        return -EIO;
    snapshot_steps_open(&self->snapshots, &self->plan, self->handles[HANDLE_SHM]);
    workspace_announce(self->workspace);
    return spec->files == FILES_GUARDED
               ? layer_note_hidden(spec->held, spec->project, &spec->hidden, error)
               : 0;
}

void container_describe_ports(const struct container *self, struct buffer *out)
{
    proxy_describe_ports(self->gateway.proxy, out);
}

void container_exempt(struct container *self, struct slice pids)
{
    limits_exempt(self->limits, pids);
}

bool container_runs_command(const struct container *self)
{
    if (self->broker) {
        AUTO_STRLIST all = descendants_list(self->pid);
        return all.count > 1;
    }
    /* It is init's first child. init outlasts it for as long as output waits to be read. */
    return faccessat(self->handles[HANDLE_PROC], "2", F_OK, 0) == 0;
}

void container_stop(struct container *self)
{
    if (self->init < 0 || has_ended(self))
        return;
    /* First, since what dies with init is counted nowhere. */
    if (self->limits)
        limits_report(self->limits, self->status);
    pidfd_send_signal(self->init, SIGKILL, NULL, 0);
}

void container_end(struct container *self, bool in_order, const struct step_options *options)
{
    container_stop(self);
    /* Linux ends every other process of the namespace before init can be reaped. */
    struct rusage usage;
    bool has_run = self->init >= 0 && wait4(self->pid, NULL, 0, &usage) > 0;
    gateway_stop(&self->gateway);
    if (self->broker)
        descendants_end();
    if (has_run && self->limits) {
        limits_conclude(self->limits, &usage, self->status);
        explain(self, options);
        workspace_finish(self->workspace, choose_publishing(self, in_order));
    }
}

void container_free(struct container *self)
{
    loop_stop_timer(self->loop, &self->baseline);
    limits_free(self->limits);
    broker_handle_free(self->broker);
    snapshot_steps_free(&self->snapshots);
    /* These keep the overlay mounted, so they go before its layer is given up. */
    for (size_t i = 0; i < HANDLE_COUNT; i++)
        alloc_close_at(&self->handles[i]);
    workspace_free(self->workspace);
    alloc_close_at(&self->init);
    mount_plan_free(&self->plan);
    denials_free(&self->denials);
    free(self);
}
