#include "sandbox/view.h"

#include "common/path.h"

#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_LINKS 40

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
    "/etc/{ssl/certs,ssl/openssl.cnf,pki/tls/certs,pki/ca-trust}",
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

/* The innermost entry that is or contains `path`. */
static const struct view_entry *find_cover(const struct view *view, const char *path)
{
    for (size_t i = view->count; i-- > 0;)
        if (view->entries[i].kind != VIEW_LINK && path_within(path, view->entries[i].target))
            return &view->entries[i];
    return NULL;
}

static bool is_read_only(const struct view_entry *entry)
{
    return entry && (entry->kind == VIEW_SYSTEM || entry->kind == VIEW_READABLE);
}

/* Keeps the entries in order of length, which puts each after those that contain it. */
static void add(struct view *view, enum view_kind kind, const char *target, const char *source)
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
    const struct view_entry *cover = find_cover(view, target);
    if (!is_read_only(cover) || strcmp(cover->source, cover->target) != 0)
        add(view, kind, target, source);
}

/* Recreates each symbolic link that is passed on the way to `path`. */
static void add_links(struct view *view, const char *path, unsigned depth)
{
    AUTO_FREE char *components = alloc_string(path);
    AUTO_FREE char *folder = alloc_string("");
    for (char *rest = components, *name; depth < MAX_LINKS && (name = strsep(&rest, "/"));) {
        if (!*name)
            continue;
        AUTO_FREE char *step = alloc_format("%s/%s", folder, name);
        char text[PATH_MAX] = "";
        if (readlink(step, text, sizeof text - 1) > 0) {
            AUTO_FREE char *next = alloc_format("%s/%s", text[0] == '/' ? "" : folder, text);
            add_unless_covered(view, VIEW_LINK, step, text);
            add_links(view, next, depth + 1);
        }
        free(folder);
        folder = path_resolve(step);
        if (!strcmp(folder, "/"))
            folder[0] = '\0';
    }
}

static void add_system(struct view *view)
{
    for (size_t i = 0; i < COUNT_OF(SYSTEM); i++) {
        glob_t matches = {0};
        glob(SYSTEM[i], GLOB_BRACE, NULL, &matches);
        for (size_t j = 0; j < matches.gl_pathc; j++) {
            AUTO_FREE char *real = realpath(matches.gl_pathv[j], NULL);
            if (real) {
                add_links(view, matches.gl_pathv[j], 0);
                add_unless_covered(view, VIEW_SYSTEM, real, real);
            }
        }
        globfree(&matches);
    }
}

static bool is_hidden(const struct spec *spec, const char *path)
{
    for (size_t i = 0; i < spec->hidden.count; i++)
        if (path_within(path, spec->hidden.items[i]))
            return true;
    return false;
}

static bool is_environment(const char *path)
{
    AUTO_FREE char *venv = alloc_format("%s/pyvenv.cfg", path);
    AUTO_FREE char *conda = alloc_format("%s/conda-meta", path);
    return access(venv, F_OK) == 0 || access(conda, F_OK) == 0;
}

static void add_python_path(struct view *view, const struct spec *spec, const char *path)
{
    static const char *const pieces[] = {"bin", "lib", "lib64", "include", "pyvenv.cfg"};
    AUTO_FREE char *real = realpath(path, NULL);
    if (!real)
        return;
    /* The user's own sources, installed with `pip install -e`, stay part of the working folder. */
    if (path_within(real, spec->folder) && !is_hidden(spec, real) && !is_environment(real))
        return;
    /* A Python whose prefix is the home folder or ~/.local must not bring all of that along. */
    AUTO_FREE char *local = alloc_format("%s/.local", spec->home);
    if (!path_within(local, real)) {
        add_unless_covered(view, VIEW_READABLE, real, real);
        return;
    }
    for (size_t i = 0; i < COUNT_OF(pieces); i++) {
        AUTO_FREE char *piece = alloc_format("%s/%s", real, pieces[i]);
        if (access(piece, F_OK) == 0)
            add_unless_covered(view, VIEW_READABLE, piece, piece);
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
        add_links(view, spec->exposed.items[i], 0);
}

static void add_private(struct view *view, const struct spec *spec, const char *target,
                        const char *name)
{
    AUTO_FREE char *source = alloc_format("%s/%s", spec->store, name);
    if (!path_within(target, spec->folder))
        add(view, VIEW_PRIVATE, target, source);
}

/* Hides the outermost of `relative` and its folders that is missing, so that none is made up. */
static void add_whiteout(struct view *view, const char *folder, const char *relative)
{
    AUTO_FREE char *path = alloc_format("%s/%s", folder, relative);
    char *start = path + strlen(folder) + 1;
    for (char *slash = strchr(start, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (access(path, F_OK) < 0)
            break;
        *slash = '/';
    }
    for (size_t i = 0; i < view->whiteouts.count; i++)
        if (path_within(start, view->whiteouts.items[i]))
            return;
    strlist_add(&view->whiteouts, start);
}

/* The innermost entry that holds `path` and is not at it, so that ~/.venv stays though hidden. */
static const struct view_entry *find_holder(const struct view *view, const char *path)
{
    AUTO_FREE char *parent = alloc_string(path);
    *strrchr(parent, '/') = '\0';
    return find_cover(view, parent);
}

static void hide(struct view *view, const struct spec *spec, const char *path)
{
    AUTO_STRLIST struct strlist masks = {0};
    for (size_t i = 0; i < view->count; i++) {
        const struct view_entry *entry = &view->entries[i];
        bool users =
            is_read_only(entry) || entry->kind == VIEW_WRITABLE || entry->kind == VIEW_FOLDER;
        if (!users || !path_within(path, entry->source) || !strcmp(path, entry->source))
            continue;
        const char *relative = path + strlen(entry->source) + (strcmp(entry->source, "/") != 0);
        AUTO_FREE char *target = alloc_format("%s/%s", entry->target, relative);
        if (find_holder(view, target) != entry)
            continue;
        if (entry->kind == VIEW_FOLDER)
            add_whiteout(view, spec->folder, relative);
        else if (access(path, F_OK) == 0)
            strlist_add(&masks, target);
    }
    for (size_t i = 0; i < masks.count; i++)
        add(view, VIEW_MASK, masks.items[i], "");
}

void view_plan(struct view *view, const struct spec *spec)
{
    *view = (struct view){0};
    add(view, VIEW_FOLDER, spec->folder, spec->folder);
    for (char **mount = spec->mounts.items; mount && *mount; mount += 3)
        add(view, !strcmp(mount[2], "rw") ? VIEW_WRITABLE : VIEW_READABLE, mount[1], mount[0]);
    add_private(view, spec, "/tmp", STORE_TMP);
    add_private(view, spec, spec->home, STORE_HOME);
    add(view, VIEW_CACHE, SPEC_CACHE, spec->cache);
    for (size_t i = 0; i < COUNT_OF(FIXED); i++)
        if (FIXED[i].kind != VIEW_LINK || !path_within(spec->folder, FIXED[i].target))
            add(view, FIXED[i].kind, FIXED[i].target, FIXED[i].source);
    add_system(view);
    add_python(view, spec);
    AUTO_STRLIST struct strlist hidden = {0};
    strlist_extend(&hidden, &spec->hidden);
    sort_outer_first(&hidden);
    for (size_t i = 0; i < hidden.count; i++)
        hide(view, spec, hidden.items[i]);
}

bool view_is_own_ground(const struct view *view, const struct view_entry *entry)
{
    for (const struct view_entry *outer = entry; (outer = find_holder(view, outer->target));)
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
}
