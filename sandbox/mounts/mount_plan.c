#include "sandbox/mounts/mount_plan.h"

#include "common/os/path.h"
#include "sandbox/backends/runtime_ns.h"
#include "sandbox/mounts/masks.h"
#include "sandbox/mounts/submounts.h"
#include "sandbox/policy/backend.h"
#include "sandbox/policy/masked_paths.h"
#include "sandbox/policy/secret_index.h"
#include "sandbox/python/embedded.h"
#include "sandbox/state/session_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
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
    enum view_kind kind;
    const char *target, *source;
} FIXED[] = {
    {VIEW_PROCESSES, "/proc", ""},
    {VIEW_TERMINALS, "/dev/pts", ""},
    {VIEW_MEMORY, "/dev/shm", ""},
    {VIEW_DEVICE, "/dev/null", "/dev/null"},
    {VIEW_DEVICE, "/dev/zero", "/dev/zero"},
    {VIEW_DEVICE, "/dev/full", "/dev/full"},
    {VIEW_DEVICE, "/dev/random", "/dev/random"},
    {VIEW_DEVICE, "/dev/urandom", "/dev/urandom"},
    {VIEW_DEVICE, "/dev/tty", "/dev/tty"}, /* a new session has no host terminal behind it */
    {VIEW_LINK, "/dev/ptmx", "pts/ptmx"},
    {VIEW_LINK, "/dev/fd", "/proc/self/fd"},
    {VIEW_LINK, "/dev/stdin", "/proc/self/fd/0"},
    {VIEW_LINK, "/dev/stdout", "/proc/self/fd/1"},
    {VIEW_LINK, "/dev/stderr", "/proc/self/fd/2"},
    {VIEW_LINK, "/var/tmp", "/tmp"},
};

const struct view_entry *view_find_cover(const struct view *view, const char *path)
{
    for (size_t i = view->count; i-- > 0;)
        if (view->entries[i].kind != VIEW_LINK && path_within(path, view->entries[i].target))
            return &view->entries[i];
    return NULL;
}

const struct view_entry *view_find_holder(const struct view *view, const char *target)
{
    AUTO_FREE char *parent = alloc_string(target);
    *strrchr(parent, '/') = '\0';
    return view_find_cover(view, parent);
}

char *view_find_target(const struct view_entry *entry, const char *path)
{
    if (!path_within(path, entry->source) || !strcmp(path, entry->source))
        return NULL;
    size_t skipped = strcmp(entry->source, "/") != 0 ? strlen(entry->source) : 0;
    return alloc_format("%s%s", entry->target, path + skipped);
}

bool view_holds_others(const struct view *view, const struct view_entry *entry)
{
    for (const struct view_entry *other = entry + 1; other < view->entries + view->count; other++)
        if (path_within(other->target, entry->target))
            return true;
    return false;
}

bool view_is_mask(const struct view_entry *entry)
{
    return entry->kind == VIEW_MASK || entry->kind == VIEW_FRAME;
}

bool view_has_writable(const struct view *view)
{
    for (size_t i = 0; i < view->count; i++)
        if (view->entries[i].kind == VIEW_WRITABLE)
            return true;
    return false;
}

bool view_is_read_only(const struct view_entry *entry)
{
    return entry && (entry->kind == VIEW_SYSTEM || entry->kind == VIEW_READABLE);
}

/* Keeps the entries in order of length, which puts each after those that contain it. */
void view_add(struct view *view, enum view_kind kind, const char *target, const char *source)
{
    size_t at = 0;
    for (; at < view->count && strlen(view->entries[at].target) <= strlen(target); at++)
        if (!strcmp(view->entries[at].target, target))
            return;
    view->entries = alloc_resize(view->entries, view->count + 1, sizeof *view->entries);
    memmove(view->entries + at + 1, view->entries + at,
            (view->count++ - at) * sizeof *view->entries);
    view->entries[at] = (struct view_entry){kind, alloc_string(target), alloc_string(source), -1};
}

static void add_unless_covered(struct view *view, enum view_kind kind, const char *target,
                               const char *source)
{
    const struct view_entry *cover = view_find_cover(view, target);
    if (!view_is_read_only(cover) || strcmp(cover->source, cover->target) != 0)
        view_add(view, kind, target, source);
}

/* Recreates each symbolic link that is passed on the way to `path`. */
static void add_links(struct view *view, const char *path)
{
    AUTO_STRLIST struct strlist links = {0};
    path_list_links(path, &links);
    for (size_t i = 0; i < links.count; i += 2)
        add_unless_covered(view, VIEW_LINK, links.items[i], links.items[i + 1]);
}

static void add_system(struct view *view)
{
    for (size_t i = 0; i < COUNT_OF(SYSTEM); i++) {
        glob_t matches = {0};
        glob(SYSTEM[i], GLOB_BRACE, NULL, &matches);
        for (size_t j = 0; j < matches.gl_pathc; j++) {
            AUTO_FREE char *real = path_resolve(matches.gl_pathv[j]);
            if (access(real, F_OK) == 0) {
                add_links(view, matches.gl_pathv[j]);
                add_unless_covered(view, VIEW_SYSTEM, real, real);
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

/* At its own place, and wherever a writable mount shows it as well. */
static void add_read_only(struct view *view, const char *path)
{
    add_unless_covered(view, VIEW_READABLE, path, path);
    for (size_t i = 0; i < view->count; i++) {
        const struct view_entry *entry = &view->entries[i];
        AUTO_FREE char *target =
            entry->kind == VIEW_WRITABLE ? view_find_target(entry, path) : NULL;
        if (target && view_find_holder(view, target) == entry)
            view_add(view, VIEW_READABLE, target, path);
    }
}

static void add_python_path(struct view *view, const struct spec *spec, const char *path)
{
    static const char *const pieces[] = {"bin", "lib", "lib64", "include", "pyvenv.cfg"};
    AUTO_FREE char *real = realpath(path, NULL);
    if (!real)
        return;
    /* The user's own sources, installed with `pip install -e`, stay part of the working folder. */
    if (path_within(real, spec->project) && !hiding_covers(spec, real) && !is_environment(real))
        return;
    /* A prefix that is the working folder, the home or ~/.local holds much besides Python. */
    AUTO_FREE char *local = alloc_format("%s/.local", spec->home);
    if (!path_within(local, real) && strcmp(real, spec->project) != 0) {
        add_read_only(view, real);
        return;
    }
    for (size_t i = 0; i < COUNT_OF(pieces); i++) {
        AUTO_FREE char *piece = alloc_format("%s/%s", real, pieces[i]);
        struct stat status;
        if (lstat(piece, &status) < 0)
            continue;
        /* A link shows nothing more, since a cell may have made it. */
        if (S_ISLNK(status.st_mode))
            add_links(view, piece);
        else
            add_read_only(view, piece);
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

static void add_python(struct view *view, const struct spec *spec)
{
    AUTO_STRLIST struct strlist outer_first = {0};
    for (size_t i = 0; i < spec->exposed.count; i++)
        strlist_adopt(&outer_first, path_resolve(spec->exposed.items[i]));
    sort_outer_first(&outer_first);
    for (size_t i = 0; i < outer_first.count; i++)
        add_python_path(view, spec, outer_first.items[i]);
    for (size_t i = 0; i < spec->exposed.count; i++)
        add_links(view, spec->exposed.items[i]);
}

static void add_stored(struct view *view, enum view_kind kind, const char *target,
                       const char *folder, const char *name)
{
    AUTO_FREE char *source = alloc_format("%s/%s", folder, name);
    view_add(view, kind, target, source);
}

static void add_folder(struct view *view, const struct spec *spec)
{
    if (spec->files == FILES_NONE)
        add_stored(view, VIEW_PRIVATE, spec->project, spec->store, STORE_EMPTY);
    else
        view_add(view, spec_has_overlay(spec) ? VIEW_FOLDER : VIEW_WRITABLE, spec->project,
                 spec->project);
}

static void add_own_folders(struct view *view, const struct spec *spec)
{
    add_stored(view, VIEW_PRIVATE, path_within("/tmp", spec->project) ? SPEC_SPARE_TMP : "/tmp",
               spec->store, STORE_TMP);
    AUTO_FREE char *home = spec_find_stored_home(spec);
    view_add(view, VIEW_PRIVATE,
             path_within(spec->home, spec->project) ? SPEC_SPARE_HOME : spec->own_home, home);
    AUTO_FREE char *kept = alloc_format("%s/" STORE_KEPT, spec->lasting);
    if (spec->apart || access(kept, F_OK) < 0)
        add_stored(view, VIEW_PRIVATE, SPEC_KEPT, spec->store, STORE_KEPT);
    else
        view_add(view, spec->once ? VIEW_BORROWED : VIEW_PRIVATE, SPEC_KEPT, kept);
    if (*spec->saved)
        view_add(view, VIEW_PRIVATE, SPEC_SAVED, spec->saved);
    if (spec->copies)
        add_stored(view, VIEW_PRIVATE, SPEC_VERSIONS, spec->store, STORE_VERSIONS);
    if (spec->once)
        add_stored(view, VIEW_SYSTEM, PAYLOAD_CODE, spec->store, STORE_CODE);
}

static void add_runtime(struct view *view, const struct spec *spec)
{
    if (backend_has(spec->backend, BACKEND_TAKES_IMAGES) && !*spec->runtime)
        add_stored(view, VIEW_BORROWED, BACKEND_RUNTIME, spec->store, STORE_EMPTY);
    else if (*spec->runtime)
        view_add(view,
                 backend_has(spec->backend, BACKEND_TAKES_IMAGES) ? VIEW_BORROWED : VIEW_READABLE,
                 BACKEND_RUNTIME, spec->runtime);
    if (backend_is_nested(spec->backend))
        view_add(view, VIEW_MEMORY, NEST_FOLDER, "");
    for (size_t i = 0; i < spec->devices.count; i++)
        view_add(view, VIEW_DEVICE, spec->devices.items[i], spec->devices.items[i]);
}

/* The C library counts the processors here, and so does os.cpu_count(). */
static void add_width(struct view *view, uint64_t width)
{
    static const char online[] = "/sys/devices/system/cpu/online";
    AUTO_FREE char *range = alloc_format("0-%" PRIu64 "\n", width - 1);
    if (width && access(online, F_OK) == 0)
        view_add(view, VIEW_TEXT, online, range);
}

static void add_cgroup_file(struct view *view, const char *name, uint64_t value, const char *rest)
{
    AUTO_FREE char *path = path_join("/sys/fs/cgroup", name);
    AUTO_FREE char *text = alloc_format("%" PRIu64 "%s\n", value, rest);
    view_add(view, VIEW_TEXT, path, text);
}

/*
 * Libraries size themselves by these, under the names of v2 or of v1. The real ones may not exist,
 * and have room for checkpoints besides.
 */
static void add_limits(struct view *view, const struct spec *spec)
{
    uint64_t memory =
        spec->asked[LIMIT_MEMORY] ? spec->asked[LIMIT_MEMORY] : spec->limits[LIMIT_MEMORY];
    uint64_t quota = spec->limits[LIMIT_CPUS] * CPU_PERIOD / 1000;
    if (memory) {
        add_cgroup_file(view, "memory.max", memory, "");
        add_cgroup_file(view, "memory.current", 0, "");
        add_cgroup_file(view, "memory/memory.limit_in_bytes", memory, "");
        add_cgroup_file(view, "memory/memory.usage_in_bytes", 0, "");
        view_add(view, VIEW_TEXT, "/sys/fs/cgroup/memory.stat",
                 "anon 0\nfile 0\ninactive_file 0\n");
    }
    if (quota) {
        AUTO_FREE char *period = alloc_format(" %d", CPU_PERIOD);
        add_cgroup_file(view, "cpu.max", quota, period);
        add_cgroup_file(view, "cpu/cpu.cfs_quota_us", quota, "");
        add_cgroup_file(view, "cpu/cpu.cfs_period_us", CPU_PERIOD, "");
    }
}

/* Where the sandbox's home is not at the real one's path, `~` leads to the same all the same. */
static void add_ways_from_home(struct view *view, const struct spec *spec)
{
    AUTO_FREE char *local = path_join(spec->home, ".local");
    struct view more = {0};
    for (const struct view_entry *entry = view->entries; entry < view->entries + view->count;
         entry++) {
        if (!path_within(entry->target, spec->home) || !strcmp(entry->target, spec->home))
            continue;
        AUTO_FREE char *target = path_join(spec->own_home, path_beneath(entry->target, spec->home));
        if (!strcmp(entry->target, spec->project))
            view_add(&more, VIEW_LINK, target, spec->project);
        else if (!path_within(entry->target, spec->project) &&
                 (view_is_read_only(entry) || entry->kind == VIEW_WRITABLE) &&
                 (path_within(entry->target, local) || hiding_is_mounted_over(spec, entry->target)))
            view_add(&more, entry->kind, target, entry->source);
    }
    for (size_t i = 0; i < more.count; i++)
        view_add(view, more.entries[i].kind, more.entries[i].target, more.entries[i].source);
    view_free(&more);
}

/* Or a write beside the project would go into the private home or /tmp, and vanish. */
static void close_way(struct view *view, const char *target)
{
    const struct view_entry *holder = view_find_holder(view, target);
    if (!holder)
        return;
    AUTO_FREE char *outer = alloc_string(holder->target);
    const char *rest = path_beneath(target, outer);
    AUTO_FREE char *way = alloc_format("%s/%.*s", outer, (int)strcspn(rest, "/"), rest);
    if (holder->kind == VIEW_PRIVATE)
        view_add(view, VIEW_WAY, way, "");
    close_way(view, outer);
}

int view_plan(struct view *view, struct spec *spec, struct error *error)
{
    *view = (struct view){0};
    add_folder(view, spec);
    for (char **mount = spec->mounts.items; mount && *mount; mount += MOUNT_ITEMS)
        view_add(view, !strcmp(mount[MOUNT_ACCESS], "rw") ? VIEW_WRITABLE : VIEW_READABLE,
                 mount[MOUNT_TARGET], mount[MOUNT_SOURCE]);
    add_own_folders(view, spec);
    add_runtime(view, spec);
    for (size_t i = 0; i < COUNT_OF(FIXED); i++)
        if (FIXED[i].kind != VIEW_LINK || !path_within(spec->project, FIXED[i].target))
            view_add(view, FIXED[i].kind, FIXED[i].target, FIXED[i].source);
    add_system(view);
    add_width(view, spec->width);
    add_limits(view, spec);
    add_python(view, spec);
    if (strcmp(spec->own_home, spec->home) != 0)
        add_ways_from_home(view, spec);
    if (spec_refuses_stray_writes(spec))
        close_way(view, spec->project);
    if (spec_has_overlay(spec) && submounts_plan(view, spec, error) < 0)
        return -EINVAL;
    return masks_plan(view, spec, error);
}

bool view_is_own_ground(const struct view *view, const struct view_entry *entry)
{
    for (const struct view_entry *outer = entry; (outer = view_find_holder(view, outer->target));)
        if (outer->kind != VIEW_PRIVATE)
            return false;
    return true;
}

void view_free(struct view *view)
{
    for (size_t i = 0; i < view->count; i++) {
        free(view->entries[i].target);
        free(view->entries[i].source);
        alloc_close_at(&view->entries[i].tree);
    }
    free(view->entries);
    strlist_free(&view->whiteouts);
    strlist_free(&view->caseless);
    strlist_free(&view->overlays);
    for (size_t i = 0; i < view->stand_in_count; i++) {
        free(view->stand_ins[i].path);
        buffer_free(&view->stand_ins[i].contents);
    }
    free(view->stand_ins);
    strlist_free(&view->pins);
    secret_index_free(view->index);
    strlist_free(&view->stamped);
}
