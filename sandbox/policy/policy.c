#include "sandbox/policy/policy.h"

#include "common/name.h"
#include "common/os/path.h"
#include "sandbox/network/allowlist.h"
#include "sandbox/network/relay.h"
#include "sandbox/policy/backend.h"
#include "sandbox/policy/ipython_dir.h"
#include "sandbox/python/embedded.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

/* No server in a sandbox has the capability for a lower one. */
#define LEAST_PORT 1024

static const char *const PROFILES[] = {"notebook", "agent", "batch", NULL};
static const char *const HEAL_MODES[] = {"auto", "suggest", "off", NULL};
static const char *const FILE_MODES[] = {"guarded", "scratch", "ro", "rw", "none", NULL};
static const char *const FILE_MODE_MEANINGS[] = {
    [FILES_GUARDED] =
        "new data files appear in the folder; other changes wait for `redoubt changes`",
    [FILES_SCRATCH] = "cells read the folder, and what they write is thrown away",
    [FILES_RO] = "cells read the folder, and cannot write to it",
    [FILES_RW] = "cells can change and delete anything in the folder",
    [FILES_NONE] = "cells get an empty temporary folder",
};

static const char *const ACTIVE_OUTPUT_MEANINGS[] = {
    [ACTIVE_OUTPUT_ISOLATE] = "shown, with scripts in a frame of their own",
    [ACTIVE_OUTPUT_ALLOW] = "shown, and scripts have your rights in the page",
    [ACTIVE_OUTPUT_STRIP] = "stripped, with scripts and widgets",
};

static int parse_cpus(const char *text, uint64_t *value, struct error *error)
{
    return units_parse_share(strcmp(text, "all") ? text : "0", value, error);
}

static int parse_memory(const char *text, uint64_t *bytes, struct error *error)
{
    char *end;
    double percent = strtod(text, &end);
    if (strcmp(end, "%") != 0 || !(percent >= 1 && percent <= 100))
        return units_parse_size(text, bytes, error);
    double machine = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    *bytes = (uint64_t)(machine * percent / 100);
    return 0;
}

static struct quantity show_count(uint64_t count)
{
    struct quantity quantity;
    snprintf(quantity.text, sizeof quantity.text, "%" PRIu64, count);
    return quantity;
}

static struct quantity show_share(uint64_t thousandths)
{
    struct quantity quantity;
    snprintf(quantity.text, sizeof quantity.text, "%g", (double)thousandths / 1000);
    return quantity;
}

/* The least values are those under which Python can start; the most are Linux's own. */
static const struct {
    const char *name;
    int (*parse)(const char *text, uint64_t *value, struct error *error);
    struct quantity (*show)(uint64_t value);
    uint64_t least, most;
} LIMITS[] = {
    [LIMIT_TIMEOUT] = {"timeout", units_parse_time, units_time, 0, UINT64_MAX},
    [LIMIT_MEMORY] = {"memory", parse_memory, units_size, 8 * MIB, UINT64_MAX},
    [LIMIT_DISK] = {"disk", units_parse_size, units_size, MIB, UINT64_MAX},
    [LIMIT_FILE_SIZE] = {"file-size", units_parse_size, units_size, KIB, UINT64_MAX},
    [LIMIT_PIDS] = {"pids", units_parse_count, show_count, 3, 4 * MIB},
    [LIMIT_OUTPUT] = {"output", units_parse_size, units_size, 0, UINT64_MAX},
    [LIMIT_CPUS] = {"cpus", parse_cpus, show_share, 10, 100000000},
    [LIMIT_IO] = {"io", units_parse_size, units_size, 64 * KIB, UINT64_MAX},
};

static int set_limit(struct policy *policy, enum limit limit, const char *text, struct error *error)
{
    uint64_t *value = &policy->limits[limit];
    if (LIMITS[limit].parse(text, value, error) < 0)
        return -EINVAL;
    bool low = *value && *value < LIMITS[limit].least;
    if (low || *value > LIMITS[limit].most)
        return error_set(error, "%s is too %s; give %s %s, or 0 for no limit",
                         LIMITS[limit].show(*value).text, low ? "little" : "much",
                         low ? "at least" : "at most",
                         LIMITS[limit].show(low ? LIMITS[limit].least : LIMITS[limit].most).text);
    return 0;
}

/* Returns the index of `value` among `words`, which end in NULL. */
static int policy_choose(const char *const *words, const char *value, struct error *error)
{
    AUTO_BUFFER all = {0};
    for (int i = 0; words[i]; i++) {
        if (!strcmp(words[i], value))
            return i;
        buffer_printf(&all, "%s%s", !i ? "" : words[i + 1] ? ", " : " or ", words[i]);
    }
    return error_set(error, "'%s' is not %s", value, buffer_string(&all));
}

static int set_profile(struct policy *policy, const char *value, struct error *error)
{
    int index = policy_choose(PROFILES, value, error);
    policy->profile = (enum profile)GREATER(index, 0);
    return index;
}

static int set_files(struct policy *policy, const char *value, struct error *error)
{
    int index = policy_choose(FILE_MODES, value, error);
    policy->files = (enum files_mode)GREATER(index, 0);
    return index;
}

static int set_limits(struct policy *policy, const char *value, struct error *error)
{
    int index = policy_choose((const char *const[]){"auto", "cgroup", NULL}, value, error);
    policy->limits_mode = index ? LIMITS_CGROUP : LIMITS_AUTO;
    return index;
}

static int set_active_output(struct policy *policy, const char *value, struct error *error)
{
    int index =
        policy_choose((const char *const[]){"isolate", "allow", "strip", NULL}, value, error);
    policy->active_output = (enum active_output)GREATER(index, 0);
    return index;
}

static int set_heal(struct policy *policy, const char *value, struct error *error)
{
    int index = policy_choose(HEAL_MODES, value, error);
    policy->heal = (enum heal_mode)GREATER(index, 0);
    return index;
}

#define SAVE_WITHOUT_LIMIT (UINT64_MAX / 4)

static int set_save(struct policy *policy, const char *value, struct error *error)
{
    int result = units_parse_size(strcmp(value, "off") ? value : "0", &policy->save, error);
    if (result == 0 && !policy->save && strcmp(value, "off") != 0)
        policy->save = SAVE_WITHOUT_LIMIT;
    return result;
}

static int set_checkpoints(struct policy *policy, const char *value, struct error *error)
{
    int index = policy_choose((const char *const[]){"auto", "off", NULL}, value, error);
    policy->checkpoints = index == 0;
    return index;
}

static int set_on_error(struct policy *policy, const char *value, struct error *error)
{
    int index = policy_choose((const char *const[]){"keep", "rollback", NULL}, value, error);
    policy->rollback = index != 0;
    return index;
}

static int set_python(struct policy *policy, const char *value, struct error *error)
{
    if (!*value)
        return error_set(error, "the path is empty");
    free(policy->python);
    policy->python = path_expand(value);
    return 0;
}

int policy_choose_backend(const struct backend *const *backends, const char *name,
                          struct error *error)
{
    AUTO_STRLIST names = {0};
    for (; *backends; backends++)
        strlist_add(&names, (*backends)->name);
    return names.items ? policy_choose((const char *const *)names.items, name, error) : -EINVAL;
}

static int set_backend(struct policy *policy, const char *value, struct error *error)
{
    int index = policy_choose_backend(policy->backends, value, error);
    policy->backend = (unsigned)GREATER(index, 0);
    return index;
}

static int set_image(struct policy *policy, const char *value, struct error *error)
{
    if (!*value || *value == '-')
        return error_set(error, "'%s' is not the name of an image", value);
    free(policy->image);
    policy->image = alloc_string(value);
    return 0;
}

static int set_session(struct policy *policy, const char *value, struct error *error)
{
    if (name_check(value, error) < 0)
        return -EINVAL;
    free(policy->session);
    policy->session = alloc_string(value);
    return 0;
}

static int set_folder(char **setting, const char *value, struct error *error)
{
    AUTO_FREE char *expanded = path_expand(value);
    AUTO_FREE char *folder = alloc_format("%s/", expanded);
    free(*setting);
    *setting = !strcmp(value, "none") ? alloc_string("") : *value ? realpath(folder, NULL) : NULL;
    if (*setting)
        return 0;
    return *value ? error_errno(error, "cannot find the folder '%s'", expanded)
                  : error_set(error, "the path is empty");
}

static int set_project(struct policy *policy, const char *value, struct error *error)
{
    return set_folder(&policy->project, value, error);
}

static int set_ipython_dir(struct policy *policy, const char *value, struct error *error)
{
    if (set_folder(&policy->ipython_dir, value, error) < 0)
        return -EINVAL;
    AUTO_FREE char *profile = path_join(policy->ipython_dir, IPYTHON_PROFILE);
    return slice_of(policy->ipython_dir).size && access(profile, F_OK) < 0
               ? error_set(error, "%s has no " IPYTHON_PROFILE ", as ~/.ipython does", value)
               : 0;
}

static int set_gpu(struct policy *policy, const char *value, struct error *error)
{
    int index = policy_choose((const char *const[]){"off", "on", NULL}, value, error);
    policy->gpu = index > 0;
    policy->checkpoints &= !policy->gpu;
    return index;
}

static int add_port(struct policy *policy, const char *value, struct error *error)
{
    char *end;
    unsigned long port = strtoul(value, &end, 10);
    if (!isdigit((unsigned char)*value) || *end || port < LEAST_PORT || port > UINT16_MAX)
        return error_set(error, "'%s' is not a port from %d to %d", value, LEAST_PORT, UINT16_MAX);
    strlist_add_once(&policy->ports, show_count(port).text);
    return policy->ports.count > RELAY_MAX_PUBLISHED
               ? error_set(error, "at most %d ports can be published", RELAY_MAX_PUBLISHED)
               : 0;
}

static int add_host(struct policy *policy, const char *value, struct error *error)
{
    if (allowlist_check_entry(value, error) < 0)
        return -EINVAL;
    strlist_add(&policy->hosts, value);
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
    if (!strcmp(target, "/") || path_within(target, "/proc") ||
        path_within(target, EMBEDDED_FOLDER))
        return error_set(error, "nothing can be mounted at %s; give another place as SRC:DST",
                         target);
    STRLIST_ADD(&policy->mounts, real, target, writable ? "rw" : "ro");
    strlist_adopt(&policy->mounts, path_absolute(source));
    return 0;
}

static int add_env(struct policy *policy, const char *value, struct error *error)
{
    if (!*value || *value == '=')
        return error_set(error, "'%s' has no variable name", value);
    strlist_add(&policy->env, value);
    return 0;
}

static int add_module(struct policy *policy, const char *value, struct error *error)
{
    bool is_name = *value && *value != '.';
    for (const unsigned char *each = (const unsigned char *)value; *each; each++)
        is_name &= isalnum(*each) || *each == '_' || *each == '.' || *each > SCHAR_MAX;
    if (!is_name)
        return error_set(error, "'%s' is not the name of one module, like matplotlib.pyplot",
                         value);
    strlist_add_once(&policy->preload, value);
    return 0;
}

/* A row without a function is a limit. */
const struct policy_setting POLICY_SETTINGS[] = {
    {"profile", "notebook|agent|batch", "the defaults of all else", set_profile, {NULL}, false},
    {"python", "PATH", "the Python to run", set_python, {NULL}, false},
    {"backend",
     "NAME",
     "native, landlock, podman, gvisor, microvm or wasm",
     set_backend,
     {"native", "native", "native"},
     false},
    {"image",
     "NAME",
     "with podman: an image that has Python and IPython",
     set_image,
     {NULL},
     false},
    {"timeout", "TIME", "wall-clock time for each cell", NULL, {"1h", "30s", "30m"}, false},
    {"memory", "SIZE", "memory of all processes", NULL, {"80%", "2G", "80%"}, false},
    {"cpus", "N", "share of the processors, like 2 or 0.5", NULL, {"all", "1", "all"}, false},
    {"pids", "N", "processes and threads", NULL, {"1024", "128", "1024"}, false},
    {"file-size", "SIZE", "size of one file", NULL, {"8G", "256M", "8G"}, false},
    {"disk", "SIZE", "all that is written to disk", NULL, {"16G", "1G", "16G"}, false},
    {"io", "SIZE", "disk traffic each second", NULL, {"0", "200M", "0"}, false},
    {"output", "SIZE", "printed text of each cell", NULL, {"64M", "1M", "64M"}, false},
    {"limits",
     "auto|cgroup",
     "without a cgroup: use weaker limits, or refuse",
     set_limits,
     {"auto", "auto", "auto"},
     false},
    {"files",
     "guarded|scratch|ro|rw|none",
     "what writes to the project do",
     set_files,
     {"guarded", "scratch", "guarded"},
     false},
    {"active-output",
     "isolate|allow|strip",
     "HTML, scripts and widgets",
     set_active_output,
     {"isolate", "strip", "isolate"},
     false},
    {"heal",
     "auto|suggest|off",
     "re-run cells that failed for want of a name",
     set_heal,
     {"auto", "auto", "off"},
     false},
    {"save",
     "SIZE|off",
     "room for the values of slow or unrepeatable cells",
     set_save,
     {"2G", "2G", "2G"},
     false},
    {"checkpoints",
     "auto|off",
     "keep forks of the interpreter, for crashes and undo",
     set_checkpoints,
     {"auto", "auto", "auto"},
     false},
    {"on-error",
     "keep|rollback",
     "what a failed cell has changed",
     set_on_error,
     {"keep", "keep", "keep"},
     false},
    {"session", "NAME", "a name for its journal and its held changes", set_session, {NULL}, false},
    {"project",
     "DIR|none",
     "the folder that cells see, around the working one",
     set_project,
     {NULL},
     false},
    {"mount", "SRC[:DST][:rw]", "another file or folder", add_mount, {NULL}, true},
    {"env", "NAME[=VALUE]", "pass or set an environment variable", add_env, {NULL}, true},
    {"allow-host", "HOST[:PORT]", "a host to reach, or *.example.org", add_host, {NULL}, true},
    {"publish", "PORT", "show a cell's server on the host's loopback", add_port, {NULL}, true},
    {"preload", "MODULE", "import it before any code runs", add_module, {NULL}, true},
    {"gpu", NULL, "pass NVIDIA's devices in", set_gpu, {NULL}, false},
    {"ipython-dir",
     "PATH|none",
     "your IPython's startup files and settings",
     set_ipython_dir,
     {NULL},
     false},
    {NULL, NULL, NULL, NULL, {NULL}, false},
};

const struct policy_setting *policy_find_setting(struct slice name)
{
    for (const struct policy_setting *setting = POLICY_SETTINGS; setting->name; setting++)
        if (slice_equals(name, setting->name))
            return setting;
    return NULL;
}

int policy_apply(struct policy *policy, const char *assignment, struct error *error)
{
    struct slice name = {assignment, strcspn(assignment, "=")};
    const char *value = assignment + name.size + (assignment[name.size] == '=');
    strlist_add(&policy->given, assignment);
    for (size_t limit = 0; limit < LIMIT_COUNT; limit++)
        if (slice_equals(name, LIMITS[limit].name))
            return set_limit(policy, (enum limit)limit, value, error);
    const struct policy_setting *setting = policy_find_setting(name);
    if (!setting)
        return error_set(error, "there is no such setting");
    return setting->set(policy, value, error) < 0 ? -EINVAL : 0;
}

void policy_init(struct policy *policy, enum profile profile, const struct backend *const *backends,
                 unsigned backend)
{
    *policy = (struct policy){.profile = profile, .backends = backends};
    for (const struct policy_setting *setting = POLICY_SETTINGS; setting->name; setting++) {
        if (!setting->defaults[profile])
            continue;
        AUTO_FREE char *assignment =
            alloc_format("%s=%s", setting->name, setting->defaults[profile]);
        policy_apply(policy, assignment, ERROR_IGNORED);
    }
    policy->backend = backend;
    policy->checkpoints = backends[backend]->traits & BACKEND_FORKS;
    for (const char *const *each = backends[backend]->defaults; each && *each; each++)
        policy_apply(policy, *each, ERROR_IGNORED);
    strlist_free(&policy->given);
}

void policy_free(struct policy *policy)
{
    alloc_free_at(&policy->python);
    alloc_free_at(&policy->session);
    alloc_free_at(&policy->image);
    alloc_free_at(&policy->project);
    alloc_free_at(&policy->ipython_dir);
    strlist_free(&policy->ports);
    strlist_free(&policy->mounts);
    strlist_free(&policy->env);
    strlist_free(&policy->hosts);
    strlist_free(&policy->preload);
    strlist_free(&policy->given);
}

const char *policy_profile_name(enum profile profile)
{
    return PROFILES[profile];
}

const char *policy_files_name(uint64_t files)
{
    return FILE_MODES[LESSER(files, FILES_NONE)];
}

bool policy_writes_real_files(const struct policy *policy)
{
    bool any = policy->files == FILES_RW;
    for (char **mount = policy->mounts.items; mount && *mount; mount += MOUNT_ITEMS)
        any |= !strcmp(mount[MOUNT_ACCESS], "rw");
    return any;
}

const char *policy_limit_name(enum limit limit)
{
    return LIMITS[limit].name;
}

const char *policy_first_limit(unsigned hits)
{
    for (size_t limit = 0; limit < LIMIT_COUNT; limit++)
        if (hits & LIMIT_BIT(limit))
            return LIMITS[limit].name;
    return NULL;
}

struct quantity policy_limit_value(const struct policy *policy, enum limit limit)
{
    return LIMITS[limit].show(policy->limits[limit]);
}

static void describe_recovery(const struct policy *policy, struct buffer *out)
{
    struct quantity size = units_size(policy->save);
    const char *room = policy->save == SAVE_WITHOUT_LIMIT ? "without limit" : size.text;
    buffer_printf(out, "  recovery  checkpoints %s, save %s, heal %s, on-error %s\n",
                  policy->checkpoints ? "auto" : "off", policy->save ? room : "off",
                  HEAL_MODES[policy->heal], policy->rollback ? "rollback" : "keep");
    if (policy->session)
        buffer_printf(out, "  session   %s\n", policy->session);
}

void policy_describe(const struct policy *policy, struct buffer *out)
{
    buffer_printf(out, "  profile   %s\n", PROFILES[policy->profile]);
    if (policy->backend)
        buffer_printf(out, "  backend   %s%s%s\n", policy->backends[policy->backend]->name,
                      policy->image ? ", with " : "", policy->image ? policy->image : "");
    for (size_t i = 0; i < LIMIT_COUNT; i++)
        buffer_printf(out, "  %-9s %s\n", LIMITS[i].name,
                      policy->limits[i] ? policy_limit_value(policy, (enum limit)i).text
                                        : "no limit");
    if (policy->limits_mode == LIMITS_CGROUP)
        buffer_printf(out, "  limits    by cgroup only\n");
    describe_recovery(policy, out);
    buffer_printf(out, "  files     %s: %s\n  html      %s\n", FILE_MODES[policy->files],
                  FILE_MODE_MEANINGS[policy->files], ACTIVE_OUTPUT_MEANINGS[policy->active_output]);
    if (policy->project)
        buffer_printf(out, "  project   %s\n", *policy->project ? policy->project : "none");
    if (!policy->hosts.count)
        buffer_printf(out, "  network   off\n");
    for (size_t i = 0; i < policy->hosts.count; i++)
        buffer_printf(out, "  network   %s\n", policy->hosts.items[i]);
    for (size_t i = 0; i < policy->ports.count; i++)
        buffer_printf(out, "  publish   %s\n", policy->ports.items[i]);
    for (size_t i = 0; i < policy->preload.count; i++)
        buffer_printf(out, "  preload   %s\n", policy->preload.items[i]);
    if (policy->gpu)
        buffer_printf(out, "  gpu       on\n");
    if (policy->ipython_dir && *policy->ipython_dir)
        buffer_printf(out, "  ipython   %s\n", policy->ipython_dir);
    for (char **mount = policy->mounts.items; mount && *mount; mount += MOUNT_ITEMS)
        buffer_printf(out, "  mount     %s at %s (%s)\n", mount[MOUNT_SOURCE], mount[MOUNT_TARGET],
                      mount[MOUNT_ACCESS]);
    for (size_t i = 0; i < policy->env.count; i++) {
        const char *entry = policy->env.items[i];
        buffer_printf(out, "  env       %.*s\n", (int)strcspn(entry, "="), entry);
    }
}
