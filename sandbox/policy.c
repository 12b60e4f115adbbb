#include "sandbox/policy.h"

#include "common/path.h"
#include "sandbox/payload.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* init, the interpreter, and one more for a thread or a child. */
#define MIN_PIDS 3

static int set_python(struct policy *policy, const char *value, struct error *error)
{
    if (!*value)
        return error_set(error, "the path is empty");
    free(policy->python);
    policy->python = path_expand(value);
    return 0;
}

static int set_timeout(struct policy *policy, const char *value, struct error *error)
{
    return units_parse_time(value, &policy->timeout, error);
}

static int set_memory(struct policy *policy, const char *value, struct error *error)
{
    int result = units_parse_size(value, &policy->memory, error);
    if (result == 0 && policy->memory && policy->memory < 8 * MIB)
        return error_set(error, "%s is too little for Python; sizes read 512M or 2G",
                         units_size(policy->memory).text);
    return result;
}

static int set_pids(struct policy *policy, const char *value, struct error *error)
{
    const uint64_t linux_most = 4 * MIB;
    int result = units_parse_count(value, &policy->pids, error);
    if (result == 0 && policy->pids && (policy->pids < MIN_PIDS || policy->pids > linux_most))
        return error_set(error, "give %d to %" PRIu64 ", or 0 for no limit", MIN_PIDS, linux_most);
    return result;
}

static int set_limits(struct policy *policy, const char *value, struct error *error)
{
    if (strcmp(value, "auto") != 0 && strcmp(value, "cgroup") != 0)
        return error_set(error, "'%s' is neither auto nor cgroup", value);
    policy->limits = !strcmp(value, "auto") ? LIMITS_AUTO : LIMITS_CGROUP;
    return 0;
}

static int set_files(struct policy *policy, const char *value, struct error *error)
{
    (void)policy;
    if (strcmp(value, "scratch") != 0)
        return error_set(error, "'%s' is not a mode of this version, which has only scratch",
                         value);
    return 0;
}

/* Removes a last ":word" from `text`, if it is there. */
static bool take_suffix(char *text, const char *word)
{
    char *colon = strrchr(text, ':');
    bool found = colon && !strcmp(colon + 1, word);
    if (found)
        *colon = '\0';
    return found;
}

/* Either path may hold colons, so the separator is the last that has an existing path before it. */
static char *find_separator(char *text)
{
    char *found = NULL;
    for (char *colon = strchr(text, ':'); colon; colon = strchr(colon + 1, ':')) {
        AUTO_FREE char *source = slice_copy((struct slice){text, (size_t)(colon - text)});
        if (!found || access(source, F_OK) == 0)
            found = colon;
    }
    return access(text, F_OK) == 0 ? NULL : found;
}

static int add_mount(struct policy *policy, const char *value, struct error *error)
{
    AUTO_FREE char *source = path_expand(value);
    bool writable = !take_suffix(source, "ro") && take_suffix(source, "rw");
    char *colon = find_separator(source);
    if (colon)
        *colon = '\0';
    AUTO_FREE char *real = realpath(source, NULL);
    if (!real)
        return error_errno(error, "cannot find '%s'", source);
    if (colon && colon[1] != '/')
        return error_set(error, "'%s' is neither an absolute path to mount at, nor rw", colon + 1);
    AUTO_FREE char *target = path_normal(colon ? colon + 1 : source);
    if (!strcmp(target, "/") || path_within(target, "/proc") || path_within(target, PAYLOAD_FOLDER))
        return error_set(error, "nothing can be mounted at %s; give another place as SRC:DST",
                         target);
    strlist_add(&policy->mounts, real);
    strlist_add(&policy->mounts, target);
    strlist_add(&policy->mounts, writable ? "rw" : "ro");
    return 0;
}

static int add_env(struct policy *policy, const char *value, struct error *error)
{
    if (!*value || *value == '=')
        return error_set(error, "'%s' has no variable name", value);
    strlist_add(&policy->env, value);
    return 0;
}

const struct policy_setting POLICY_SETTINGS[] = {
    {"python", "PATH", "the Python to run (default: the first that has IPython)", set_python},
    {"timeout", "TIME", "wall-clock limit for each cell (default: 1h)", set_timeout},
    {"memory", "SIZE", "memory limit (default: 80% of the machine's)", set_memory},
    {"pids", "N", "limit on processes and threads (default: 1024)", set_pids},
    {"limits", "auto|cgroup", "without a cgroup: use weaker limits, or refuse to start",
     set_limits},
    {"files", "scratch", "the working folder is readable, and writes are thrown away", set_files},
    {"mount", "SRC[:DST][:rw]", "let cells read, or write, a file or folder (repeatable)",
     add_mount},
    {"env", "NAME[=VALUE]", "pass or set an environment variable (repeatable)", add_env},
    {NULL, NULL, NULL, NULL},
};

void policy_init(struct policy *policy)
{
    uint64_t machine = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    *policy = (struct policy){.timeout = 3600 * SECOND, .memory = machine / 5 * 4, .pids = 1024};
}

void policy_free(struct policy *policy)
{
    free(policy->python);
    strlist_free(&policy->mounts);
    strlist_free(&policy->env);
}

static void describe_limit(struct buffer *out, const char *name, uint64_t limit, const char *text)
{
    buffer_printf(out, "  %-9s %s\n", name, limit ? text : "no limit");
}

void policy_describe(const struct policy *policy, struct buffer *out)
{
    AUTO_FREE char *pids = alloc_format("%" PRIu64, policy->pids);
    describe_limit(out, "timeout", policy->timeout, units_time(policy->timeout).text);
    describe_limit(out, "memory", policy->memory, units_size(policy->memory).text);
    describe_limit(out, "pids", policy->pids, pids);
    buffer_printf(out, "  files     scratch: cells read the notebook's folder, and what they write "
                       "is thrown away\n"
                       "  network   off\n");
    for (char **mount = policy->mounts.items; mount && *mount; mount += 3)
        buffer_printf(out, "  mount     %s at %s (%s)\n", mount[0], mount[1], mount[2]);
    for (size_t i = 0; i < policy->env.count; i++) {
        const char *entry = policy->env.items[i];
        buffer_printf(out, "  env       %.*s\n", (int)strcspn(entry, "="), entry);
    }
}
