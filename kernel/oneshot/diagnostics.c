#include "kernel/oneshot/diagnostics.h"

#include "common/embed.h"
#include "common/os/path.h"
#include "common/os/tree.h"
#include "kernel/journal/retention.h"
#include "kernel/oneshot/oneshot.h"
#include "kernel/oneshot/start_probe.h"
#include "sandbox/backends/backends.h"
#include "sandbox/control/hints.h"
#include "sandbox/python/embedded.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

EMBED(script, "kernel/oneshot/diagnostics.py")

#define PREFIX "redoubt-doctor-"
#define STATE_REMEDY "Set XDG_STATE_HOME to a folder of your own on a local disk."
#define GENERAL_REMEDY "Do not rely on this protection here. A newer Linux may bring it."

/* Each name is a function of diagnostics.py. */
static const struct probe {
    const char *name, *setting, *claim;
    bool kills; /* the limit ends the run, which then has to be named for it */
    const char *remedy;
} PROBES[] = {
    {"privileges", NULL, "no capabilities, and none to be gained", false, NULL},
    {"processes", NULL, "the host's processes are out of sight", false, NULL},
    {"syscalls", NULL, "calls outside the allowlist are refused", false, NULL},
    {"files", NULL, "the folder is protected; secrets and all else are hidden", false,
     STATE_REMEDY},
    {"network", NULL, "a listener on the host is out of reach", false, NULL},
    {"proxy", "allow-host=127.0.0.1", "only an allowed host is reached", false, NULL},
    {"timeout", "timeout=300ms", "a run is stopped on time", true, NULL},
    {"memory", "memory=48M", "a process that takes too much is stopped", true, NULL},
    {"pids", "pids=10", "further processes are refused", false, NULL},
    {"cpus", "cpus=0.25", "a busy loop gets only its share", false, NULL},
    {"file-size", "file-size=1M", "a file stops growing", false, NULL},
    {"disk", "disk=8M", "writes fail at the limit", false, STATE_REMEDY},
    {"io", "io=8M", "writes are slowed to the rate", false, STATE_REMEDY},
};

struct diagnostics {
    const struct policy *policy;
    void (*report)(void *context, const struct finding *finding);
    void *context;
    struct python python;
    char *base, *folder; /* made for the probes to aim at */
    int lock, listener;
    uint16_t port;
};

static void tell(const struct diagnostics *self, struct finding finding)
{
    self->report(self->context, &finding);
}

/* An error's last line is its remedy. */
static void tell_error(const struct diagnostics *self, const char *name, enum finding_status status,
                       struct error *error, const char *otherwise)
{
    char *last = strrchr(error->text, '\n');
    if (last)
        *last++ = '\0';
    tell(self, (struct finding){name, status, error->text, last && *last ? last : otherwise});
}

/* Those of doctors that were killed. One that is still empty may be about to be locked. */
static void sweep(const char *temporary)
{
    AUTO_CLOSE int folder = open(temporary, O_PATH | O_CLOEXEC);
    AUTO_STRLIST names = path_list(folder, ".");
    for (size_t i = 0; i < names.count; i++) {
        if (strncmp(names.items[i], PREFIX, strlen(PREFIX)) != 0)
            continue;
        AUTO_FREE char *mark = alloc_format("%s/outside", names.items[i]);
        AUTO_CLOSE int unused = faccessat(folder, mark, F_OK, 0) < 0
                                    ? -1
                                    : path_lock(folder, names.items[i], LOCK_EX | LOCK_NB);
        struct stat status;
        if (fstat(unused, &status) == 0 && status.st_uid == geteuid())
            tree_remove(folder, names.items[i]);
    }
}

static int make_targets(struct diagnostics *self, struct error *error)
{
    static const char *const files[] = {"outside", "folder/own", "folder/.env"};
    const char *temporary = getenv("TMPDIR");
    temporary = temporary && *temporary ? temporary : "/tmp";
    sweep(temporary);
    AUTO_FREE char *base = alloc_format("%s/" PREFIX "XXXXXX", temporary);
    if (!mkdtemp(base))
        return error_errno(error, "cannot create %s", base);
    self->base = alloc_string(base);
    self->lock = path_lock(AT_FDCWD, base, LOCK_EX);
    self->folder = alloc_format("%s/folder", base);
    int result = path_make_folders(self->folder, 0700, error);
    for (size_t i = 0; result == 0 && i < COUNT_OF(files); i++) {
        AUTO_FREE char *path = alloc_format("%s/%s", base, files[i]);
        result = path_write(path, 0644, SLICE("text"), error);
    }
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    self->listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (bind(self->listener, (struct sockaddr *)&address, size) < 0 ||
        listen(self->listener, SOMAXCONN) < 0 ||
        getsockname(self->listener, (struct sockaddr *)&address, &size) < 0)
        return error_errno(error, "cannot listen on loopback");
    self->port = ntohs(address.sin_port);
    return result;
}

/* The one that is examined. All others lie within the native one. */
static unsigned choose_backend(const struct diagnostics *self)
{
    return BACKENDS[self->policy->backend]->traits & BACKEND_HAS_BROKER ? self->policy->backend : 0;
}

/* It has only the limit that is being tried, so that a warning is about that one. */
static void make_policy(struct policy *policy, const struct diagnostics *self, const char *setting)
{
    *policy = (struct policy){.backends = BACKENDS,
                              .backend = choose_backend(self),
                              .files = FILES_SCRATCH,
                              .limits_mode = self->policy->limits_mode,
                              .limits[LIMIT_TIMEOUT] = 60 * SECOND};
    strlist_extend(&policy->env, &self->policy->env);
    if (setting)
        policy_apply(policy, setting, ERROR_IGNORED);
}

static int run_probe(const struct diagnostics *self, const struct probe *probe,
                     struct oneshot_result *result, struct error *error)
{
    struct policy policy;
    make_policy(&policy, self, probe->setting);
    struct oneshot run = {&policy,
                          &self->python,
                          self->folder,
                          .code_name = "diagnostics.py",
                          .code = embedded_script(),
                          .input = -1,
                          .capture = true};
    STRLIST_ADD(&run.command, self->python.executable, EMBEDDED_CODE "/diagnostics.py",
                probe->name);
    strlist_adopt(&run.command, alloc_format("%u", self->port));
    int failure = oneshot_run(&run, result, error);
    strlist_free(&run.command);
    policy_free(&policy);
    return failure;
}

static bool has_held(const struct diagnostics *self, const struct probe *probe,
                     const struct oneshot_result *result)
{
    AUTO_FREE char *own = alloc_format("%s/own", self->folder);
    const char *limit = policy_first_limit((unsigned)result->status.hits);
    if (probe->kills)
        return result->exit_code && limit && !strcmp(limit, probe->name);
    return slice_equals(buffer_slice(&result->out), "held\n") && access(own, F_OK) == 0;
}

static void try_probe(const struct diagnostics *self, const struct probe *probe)
{
    struct oneshot_result result = {0};
    struct error error;
    if (run_probe(self, probe, &result, &error) < 0) {
        tell_error(self, probe->name, FINDING_FAILED, &error, GENERAL_REMEDY);
    } else if (!has_held(self, probe, &result)) {
        error_set(&error, "this did not hold: %s%s%s", probe->claim,
                  buffer_size(&result.err) ? "\n" : "", buffer_string(&result.err));
        tell(self, (struct finding){probe->name, FINDING_FAILED, error.text,
                                    probe->remedy ? probe->remedy : GENERAL_REMEDY});
    } else if (buffer_size(&result.warning)) {
        tell(self, (struct finding){probe->name, FINDING_WEAK, buffer_string(&result.warning),
                                    hints_for_cgroups()});
    } else {
        tell(self, (struct finding){probe->name, FINDING_OK, probe->claim, NULL});
    }
    oneshot_result_free(&result);
}

static bool try_start(struct diagnostics *self)
{
    struct error error;
    struct oneshot_result result = {0};
    const char *name = BACKENDS[choose_backend(self)]->name;
    bool started = make_targets(self, &error) == 0 &&
                   python_find(&self->python, self->policy->python, true, &error) == 0 &&
                   run_probe(self, PROBES, &result, &error) == 0;
    oneshot_result_free(&result);
    if (started)
        tell(self, (struct finding){name, FINDING_OK,
                                    choose_backend(self)
                                        ? "the sandbox starts: Landlock and the broker"
                                        : "the sandbox starts: namespaces, mounts and the overlay",
                                    NULL});
    else
        tell_error(self, name, FINDING_FAILED, &error, "Mend that, and run this again.");
    return started;
}

static void try_kernel(const struct diagnostics *self)
{
    struct error error;
    struct python python = {0};
    struct policy policy;
    make_policy(&policy, self, NULL);
    if (python_find(&python, self->policy->python, false, &error) < 0 ||
        start_probe_run(&policy, &python, &(struct strlist){0}, &error) < 0) {
        tell_error(self, "kernel", FINDING_FAILED, &error, "Choose another Python with --python.");
    } else {
        AUTO_FREE char *detail = alloc_format("IPython starts in %s", python.executable);
        tell(self, (struct finding){"kernel", FINDING_OK, detail, NULL});
    }
    policy_free(&policy);
    python_free(&python);
}

static bool is_missing(const struct diagnostics *self, const struct oneshot *run,
                       struct error *error)
{
    CLEANUP(spec_free) struct spec spec = {0};
    struct spec_extras extras = {.folder = self->folder, .once = true, .arguments = run->command};
    return spec_build(&spec, run->policy, run->python, &extras, error) == -ENOENT;
}

/* One that is not installed is no failure, since nobody has to have it. */
static void try_backend(const struct diagnostics *self, unsigned backend)
{
    const char *name = BACKENDS[backend]->name;
    struct error error;
    CLEANUP(policy_free) struct policy policy;
    policy_init(&policy, PROFILE_AGENT, BACKENDS, backend);
    strlist_extend(&policy.env, &self->policy->env);
    char *words[] = {self->python.executable, "-c",
                     "import os; print(os.uname().sysname, os.uname().release, end='')", NULL};
    struct oneshot run = {&policy,      &self->python,
                          self->folder, .command = {words, COUNT_OF(words) - 1},
                          .input = -1,  .capture = true};
    CLEANUP(oneshot_result_free) struct oneshot_result result = {0};
    if (is_missing(self, &run, &error)) {
        tell_error(self, name, FINDING_UNTRIED, &error, NULL);
    } else if (oneshot_run(&run, &result, &error) < 0 || result.exit_code) {
        if (result.exit_code != ONESHOT_NO_SANDBOX)
            error_set(&error, "Python ends there with status %d: %s", result.exit_code,
                      buffer_string(&result.err));
        tell(self,
             (struct finding){name, FINDING_FAILED, error.text, "Use another --backend here."});
    } else {
        AUTO_FREE char *detail =
            alloc_format("Python runs there, on %s", buffer_string(&result.out));
        tell(self, (struct finding){name, FINDING_OK, detail, NULL});
    }
}

static void tell_saved(const struct diagnostics *self)
{
    uint64_t total = retention_measure(NULL);
    AUTO_FREE char *detail = alloc_format(
        "ended sessions keep %s of saved values, of at most %s%s", units_size(total).text,
        units_size(RETENTION_SAVED_LIMIT).text,
        total > RETENTION_SAVED_LIMIT ? "; the oldest go when a kernel next starts or ends" : "");
    tell(self, (struct finding){"saved", FINDING_OK, detail, NULL});
}

void diagnostics_run(const struct policy *policy,
                     void (*report)(void *context, const struct finding *finding), void *context)
{
    static const char untried[] = "not tried, since the sandbox does not start";
    struct diagnostics self = {
        .policy = policy, .report = report, .context = context, .lock = -1, .listener = -1};
    bool started = try_start(&self);
    for (size_t i = 0; i < COUNT_OF(PROBES); i++) {
        if (started)
            try_probe(&self, &PROBES[i]);
        else
            tell(&self, (struct finding){PROBES[i].name, FINDING_UNTRIED, untried, NULL});
    }
    if (started)
        try_kernel(&self);
    else
        tell(&self, (struct finding){"kernel", FINDING_UNTRIED, untried, NULL});
    for (unsigned i = 1; BACKENDS[i] && !choose_backend(&self); i++) {
        if (started || (self.python.executable && (BACKENDS[i]->traits & BACKEND_HAS_BROKER)))
            try_backend(&self, i);
        else
            tell(&self, (struct finding){BACKENDS[i]->name, FINDING_UNTRIED, untried, NULL});
    }
    tell_saved(&self);
    if (self.base)
        tree_remove(AT_FDCWD, self.base);
    free(self.base);
    free(self.folder);
    alloc_close_at(&self.lock);
    alloc_close_at(&self.listener);
    python_free(&self.python);
}
