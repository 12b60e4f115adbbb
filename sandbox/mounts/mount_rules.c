#include "sandbox/mounts/mount_rules.h"

#include "common/os/path.h"
#include "common/os/program.h"
#include "sandbox/mounts/masks.h"
#include "sandbox/mounts/submounts.h"
#include "sandbox/policy/backend.h"
#include "sandbox/policy/masked_paths.h"
#include "sandbox/policy/state_dir.h"
#include "sandbox/python/embedded.h"
#include "sandbox/snapshots/dump_file.h"

#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <unistd.h>

#define CPU_PERIOD 100000

/* /etc is listed piece by piece, because world-readable files there often hold tokens. */
static const char *const SYSTEM[] = {
    "/usr",
    "/bin",
    "/sbin",
    "/lib{,32,64,x32}",
    "/nix/store",
    /* For running programs. */
    "/etc/{alternatives,ld.so.*,os-release,debian_version,terminfo}",
    /* Tables that libraries consult. */
    "/etc/{localtime,timezone,protocols,services,mime.types,magic,locale.alias}",
    "/etc/ssl/{certs,cert.pem,ca-bundle.pem,openssl.cnf}",
    "/etc/{pki/tls/{certs,cert.pem,openssl.cnf},pki/ca-trust,ca-certificates/extracted}",
    "/{etc/crypto-policies,var/lib/ca-certificates}",
    /* Settings that Debian's builds of these keep outside /usr. */
    "/etc/{python3*,matplotlibrc,fonts,texmf,ImageMagick-*,ghostscript,java-*,R,perl}",
    "/var/{lib/texmf,lib/ghostscript,cache/fontconfig}",
    /* Thread pools count the processors here. */
    "/sys/devices/system/{cpu,node}",
};

static const struct {
    enum mount_kind kind;
    const char *target, *source;
} FIXED[] = {
    {MOUNT_PROCESSES, "/proc", ""},
    {MOUNT_TERMINALS, "/dev/pts", ""},
    {MOUNT_MEMORY, "/dev/shm", ""},
    {MOUNT_DEVICE, "/dev/null", "/dev/null"},
    {MOUNT_DEVICE, "/dev/zero", "/dev/zero"},
    {MOUNT_DEVICE, "/dev/full", "/dev/full"},
    {MOUNT_DEVICE, "/dev/random", "/dev/random"},
    {MOUNT_DEVICE, "/dev/urandom", "/dev/urandom"},
    {MOUNT_DEVICE, "/dev/tty", "/dev/tty"}, /* a new session has no host terminal behind it */
    {MOUNT_LINK, "/dev/ptmx", "pts/ptmx"},
    {MOUNT_LINK, "/dev/fd", "/proc/self/fd"},
    {MOUNT_LINK, "/dev/stdin", "/proc/self/fd/0"},
    {MOUNT_LINK, "/dev/stdout", "/proc/self/fd/1"},
    {MOUNT_LINK, "/dev/stderr", "/proc/self/fd/2"},
    {MOUNT_LINK, "/var/tmp", "/tmp"},
};

static void add_unless_covered(struct mount_plan *plan, enum mount_kind kind, const char *target,
                               const char *source)
{
    const struct mount_entry *cover = mount_plan_find_cover(plan, target);
    if (!mount_plan_is_read_only(cover) || strcmp(cover->source, cover->target) != 0)
        mount_plan_add(plan, kind, target, source);
}

/* Recreates each symbolic link that is passed on the way to `path`. */
static void add_links(struct mount_plan *plan, const char *path)
{
    AUTO_STRLIST links = {0};
    path_list_links(path, &links);
    for (size_t i = 0; i < links.count; i += 2)
        add_unless_covered(plan, MOUNT_LINK, links.items[i], links.items[i + 1]);
}

static void add_system(struct mount_plan *plan)
{
    for (size_t i = 0; i < COUNT_OF(SYSTEM); i++) {
        glob_t matches = {0};
        glob(SYSTEM[i], GLOB_BRACE, NULL, &matches);
        for (size_t j = 0; j < matches.gl_pathc; j++) {
            AUTO_FREE char *real = path_resolve(matches.gl_pathv[j]);
            if (access(real, F_OK) == 0) {
                add_links(plan, matches.gl_pathv[j]);
                add_unless_covered(plan, MOUNT_SYSTEM, real, real);
            }
        }
        globfree(&matches);
    }
}

static bool is_environment(const char *path)
{
    static const char *const signs[] = {"pyvenv.cfg", "conda-meta", "bin/python3"};
    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        AUTO_FREE char *sign = alloc_format("%s/%s", path, signs[i]);
        if (access(sign, F_OK) == 0)
            return true;
    }
    return false;
}

/* Wherever a writable mount shows it. */
static void protect(struct mount_plan *plan, const char *path)
{
    for (size_t i = 0; i < plan->count; i++) {
        const struct mount_entry *entry = &plan->entries[i];
        AUTO_FREE char *target =
            entry->kind == MOUNT_WRITABLE ? mount_plan_find_target(entry, path) : NULL;
        if (target && mount_plan_find_holder(plan, target) == entry)
            mount_plan_add(plan, MOUNT_READABLE, target, path);
    }
}

static void add_read_only(struct mount_plan *plan, const char *path)
{
    add_unless_covered(plan, MOUNT_READABLE, path, path);
    protect(plan, path);
}

static void add_python_path(struct mount_plan *plan, const struct spec *spec, const char *path)
{
    static const char *const pieces[] = {"bin", "lib", "lib64", "include", "pyvenv.cfg"};
    AUTO_FREE char *real = realpath(path, NULL);
    if (!real)
        return;
    /* The user's own sources, installed with `pip install -e`, stay part of the working folder. */
    if (path_within(real, spec->project) && !masked_paths_covers(spec, real) &&
        !is_environment(real))
        return;
    /* A prefix that is the working folder, the home or ~/.local holds much besides Python. */
    AUTO_FREE char *local = alloc_format("%s/.local", spec->home);
    if (!path_within(local, real) && strcmp(real, spec->project) != 0) {
        add_read_only(plan, real);
        return;
    }
    for (size_t i = 0; i < COUNT_OF(pieces); i++) {
        AUTO_FREE char *piece = alloc_format("%s/%s", real, pieces[i]);
        struct stat status;
        if (lstat(piece, &status) < 0)
            continue;
        /* A link shows nothing more, since a cell may have made it. */
        if (S_ISLNK(status.st_mode))
            add_links(plan, piece);
        else
            add_read_only(plan, piece);
    }
}

static int by_length(const void *left, const void *right)
{
    return (int)strlen(*(char *const *)left) - (int)strlen(*(char *const *)right);
}

static void sort_outer_first(struct strlist *paths)
{
    if (paths->count)
        qsort(paths->items, paths->count, sizeof *paths->items, by_length);
}

static void add_python(struct mount_plan *plan, const struct spec *spec)
{
    AUTO_STRLIST outer_first = {0};
    for (size_t i = 0; i < spec->exposed.count; i++)
        strlist_adopt(&outer_first, path_resolve(spec->exposed.items[i]));
    sort_outer_first(&outer_first);
    for (size_t i = 0; i < outer_first.count; i++)
        add_python_path(plan, spec, outer_first.items[i]);
    for (size_t i = 0; i < spec->exposed.count; i++)
        add_links(plan, spec->exposed.items[i]);
}

static void add_stored(struct mount_plan *plan, enum mount_kind kind, const char *target,
                       const char *folder, const char *name)
{
    AUTO_FREE char *source = alloc_format("%s/%s", folder, name);
    mount_plan_add(plan, kind, target, source);
}

static void add_folder(struct mount_plan *plan, const struct spec *spec)
{
    if (spec->files == FILES_NONE)
        add_stored(plan, MOUNT_PRIVATE, spec->project, spec->session_dir, SESSION_DIR_EMPTY);
    else
        mount_plan_add(plan, spec_has_overlay(spec) ? MOUNT_FOLDER : MOUNT_WRITABLE, spec->project,
                       spec->project);
}

/* Returns false if the sandbox does not start from a store with that file. */
static bool add_imported(struct mount_plan *plan, const struct spec *spec, const char *name,
                         const char *target)
{
    AUTO_FREE char *path = path_join(spec->imported, name);
    bool is_there = *spec->imported && !spec->restarted && access(path, F_OK) == 0;
    if (is_there)
        mount_plan_add(plan, MOUNT_SYSTEM, target, path);
    return is_there;
}

static void add_own_folders(struct mount_plan *plan, const struct spec *spec)
{
    add_stored(plan, MOUNT_PRIVATE, path_within("/tmp", spec->project) ? SPEC_SPARE_TMP : "/tmp",
               spec->session_dir, SESSION_DIR_TMP);
    AUTO_FREE char *home = spec_find_stored_home(spec);
    mount_plan_add(plan, MOUNT_PRIVATE,
                   path_within(spec->home, spec->project) ? SPEC_SPARE_HOME : spec->own_home, home);
    AUTO_FREE char *kept = alloc_format("%s/" SESSION_DIR_KEPT, spec->folder_state);
    if (spec->apart || access(kept, F_OK) < 0)
        add_stored(plan, MOUNT_PRIVATE, SPEC_KEPT, spec->session_dir, SESSION_DIR_KEPT);
    else
        mount_plan_add(plan, spec->once ? MOUNT_BORROWED : MOUNT_PRIVATE, SPEC_KEPT, kept);
    if (*spec->saved)
        mount_plan_add(plan, MOUNT_PRIVATE, SPEC_SAVED, spec->saved);
    if (spec->forks)
        add_stored(plan, MOUNT_PRIVATE, SPEC_VERSIONS, spec->session_dir, SESSION_DIR_VERSIONS);
    if (add_imported(plan, spec, DUMP_FILE, INIT_DUMP))
        add_imported(plan, spec, DUMP_FILE_BASE, INIT_DUMP_BASE);
    else if (*spec->template)
        mount_plan_add(plan, MOUNT_SYSTEM, INIT_DUMP, spec->template);
    if (spec->once)
        add_stored(plan, MOUNT_SYSTEM, EMBEDDED_CODE, spec->session_dir, SESSION_DIR_CODE);
}

static void add_runtime(struct mount_plan *plan, const struct spec *spec)
{
    if ((spec->traits & BACKEND_TAKES_IMAGES) && !*spec->runtime)
        add_stored(plan, MOUNT_BORROWED, BACKEND_RUNTIME, spec->session_dir, SESSION_DIR_EMPTY);
    else if (*spec->runtime)
        mount_plan_add(plan,
                       (spec->traits & BACKEND_TAKES_IMAGES) ? MOUNT_BORROWED : MOUNT_READABLE,
                       BACKEND_RUNTIME, spec->runtime);
    if (spec->traits & BACKEND_IS_NESTED)
        mount_plan_add(plan, MOUNT_MEMORY, RUNTIME_NS_FOLDER, "");
    for (size_t i = 0; i < spec->devices.count; i++)
        mount_plan_add(plan, MOUNT_DEVICE, spec->devices.items[i], spec->devices.items[i]);
}

/* The C library counts the processors here, and so does os.cpu_count(). */
static void add_width(struct mount_plan *plan, uint64_t width)
{
    static const char online[] = "/sys/devices/system/cpu/online";
    AUTO_FREE char *range = alloc_format("0-%" PRIu64 "\n", width - 1);
    if (width && access(online, F_OK) == 0)
        mount_plan_add(plan, MOUNT_TEXT, online, range);
}

static void add_cgroup_file(struct mount_plan *plan, const char *name, uint64_t value,
                            const char *rest)
{
    AUTO_FREE char *path = path_join("/sys/fs/cgroup", name);
    AUTO_FREE char *text = alloc_format("%" PRIu64 "%s\n", value, rest);
    mount_plan_add(plan, MOUNT_TEXT, path, text);
}

/*
 * Libraries size themselves by these, under the names of v2 or of v1. The real ones may not exist,
 * and have room for checkpoints besides.
 */
static void add_limits(struct mount_plan *plan, const struct spec *spec)
{
    uint64_t memory =
        spec->asked[LIMIT_MEMORY] ? spec->asked[LIMIT_MEMORY] : spec->limits[LIMIT_MEMORY];
    uint64_t quota = spec->limits[LIMIT_CPUS] * CPU_PERIOD / 1000;
    if (memory) {
        add_cgroup_file(plan, "memory.max", memory, "");
        add_cgroup_file(plan, "memory.current", 0, "");
        add_cgroup_file(plan, "memory/memory.limit_in_bytes", memory, "");
        add_cgroup_file(plan, "memory/memory.usage_in_bytes", 0, "");
        mount_plan_add(plan, MOUNT_TEXT, "/sys/fs/cgroup/memory.stat",
                       "anon 0\nfile 0\ninactive_file 0\n");
    }
    if (quota) {
        AUTO_FREE char *period = alloc_format(" %d", CPU_PERIOD);
        add_cgroup_file(plan, "cpu.max", quota, period);
        add_cgroup_file(plan, "cpu/cpu.cfs_quota_us", quota, "");
        add_cgroup_file(plan, "cpu/cpu.cfs_period_us", CPU_PERIOD, "");
    }
}

/* Where the sandbox's home is not at the real one's path, `~` leads to the same all the same. */
static void add_ways_from_home(struct mount_plan *plan, const struct spec *spec)
{
    AUTO_FREE char *local = path_join(spec->home, ".local");
    struct mount_plan more = {0};
    for (const struct mount_entry *entry = plan->entries; entry < plan->entries + plan->count;
         entry++) {
        if (!path_within(entry->target, spec->home) || !strcmp(entry->target, spec->home))
            continue;
        AUTO_FREE char *target = path_join(spec->own_home, path_beneath(entry->target, spec->home));
        if (!strcmp(entry->target, spec->project))
            mount_plan_add(&more, MOUNT_LINK, target, spec->project);
        else if (!path_within(entry->target, spec->project) &&
                 (mount_plan_is_read_only(entry) || entry->kind == MOUNT_WRITABLE) &&
                 (path_within(entry->target, local) ||
                  masked_paths_is_mounted_over(spec, entry->target)))
            mount_plan_add(&more, entry->kind, target, entry->source);
    }
    for (size_t i = 0; i < more.count; i++)
        mount_plan_add(plan, more.entries[i].kind, more.entries[i].target, more.entries[i].source);
    mount_plan_free(&more);
}

/* Or a write beside the project would go into the private home or /tmp, and vanish. */
static void close_way(struct mount_plan *plan, const char *target)
{
    const struct mount_entry *holder = mount_plan_find_holder(plan, target);
    if (!holder)
        return;
    AUTO_FREE char *outer = alloc_string(holder->target);
    const char *rest = path_beneath(target, outer);
    AUTO_FREE char *way = alloc_format("%s/%.*s", outer, (int)strcspn(rest, "/"), rest);
    if (holder->kind == MOUNT_PRIVATE)
        mount_plan_add(plan, MOUNT_WAY, way, "");
    close_way(plan, outer);
}

int mount_rules_apply(struct mount_plan *plan, struct spec *spec, struct error *error)
{
    *plan = (struct mount_plan){0};
    add_folder(plan, spec);
    for (char **mount = spec->mounts.items; mount && *mount; mount += MOUNT_ITEMS)
        mount_plan_add(plan, !strcmp(mount[MOUNT_ACCESS], "rw") ? MOUNT_WRITABLE : MOUNT_READABLE,
                       mount[MOUNT_TARGET], mount[MOUNT_SOURCE]);
    add_own_folders(plan, spec);
    add_runtime(plan, spec);
    for (size_t i = 0; i < COUNT_OF(FIXED); i++)
        if (FIXED[i].kind != MOUNT_LINK || !path_within(spec->project, FIXED[i].target))
            mount_plan_add(plan, FIXED[i].kind, FIXED[i].target, FIXED[i].source);
    add_system(plan);
    add_width(plan, spec->width);
    add_limits(plan, spec);
    add_python(plan, spec);
    AUTO_FREE char *program = program_find(PROGRAM_MAIN_NAME);
    if (access(program, F_OK) == 0)
        protect(plan, program);
    AUTO_FREE char *bundled = program_find(PROGRAM_LIBRARIES);
    AUTO_FREE char *libraries = realpath(bundled, NULL);
    if (libraries)
        protect(plan, libraries);
    if (strcmp(spec->own_home, spec->home) != 0)
        add_ways_from_home(plan, spec);
    if (*spec->link && !mount_plan_find_cover(plan, spec->link) &&
        !path_within(spec->folder, spec->link))
        mount_plan_add(plan, MOUNT_LINK, spec->link, spec->folder);
    if (spec_refuses_stray_writes(spec))
        close_way(plan, spec->project);
    if (spec_has_overlay(spec) && submounts_plan(plan, spec, error) < 0)
        return -EINVAL;
    return masks_plan(plan, spec, error);
}
