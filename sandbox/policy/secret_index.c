#include "sandbox/policy/secret_index.h"

#include "common/fields.h"
#include "common/frame.h"
#include "common/os/file_version.h"
#include "common/os/path.h"
#include "common/os/tree.h"
#include "sandbox/policy/secrets.h"
#include "sandbox/policy/state_dir.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/inotify.h>

/* In the project's state. It can always be made again. */
#define CACHE "secrets"
#define MAX_CACHE_SIZE (256 * MIB)
/* Up to this, a search before each cell costs less than events and a cache do. */
#define FEW_FOLDERS 16
#define FEW_ENTRIES 1000
/* In nanoseconds, for a file system whose dates are in whole seconds. */
#define COARSE_DATE_LAG 2000000000U
#define EVENTS (IN_CREATE | IN_MOVED_TO | IN_CLOSE_WRITE | IN_ONLYDIR | IN_DONT_FOLLOW)

struct folder {
    char *path;
    uint64_t stamp; /* 0 if it had changed so lately that a further change might not show */
    uint64_t entry_count;
    struct strlist suspects, folders; /* names */
};

static const struct field FIELDS[] = {FIELD_OF(folder, path),        FIELD_OF(folder, stamp),
                                      FIELD_OF(folder, entry_count), FIELD_OF(folder, suspects),
                                      FIELD_OF(folder, folders),     {FIELD_END, 0}};

struct folders {
    struct folder *items;
    size_t count;
};

struct secret_index {
    const struct spec *spec;
    struct folders known; /* sorted */
    struct strlist suspects;
    uint64_t stamp;    /* of those */
    int events;        /* -1 while there are none to go by */
    bool lacks_events; /* Linux has refused them */
    /* During a search. */
    struct folders found;
    uint64_t entry_count, listed_count;
};

/* Installed packages, whose keys are those of their own tests. */
static bool is_skipped(const char *name)
{
    return !strcmp(name, "node_modules") || !strcmp(name, "site-packages") ||
           !strcmp(name, "__pycache__") || !strcasecmp(name, ".git");
}

static bool marks_environment(const char *name)
{
    return !strcmp(name, "pyvenv.cfg") || !strcmp(name, "conda-meta");
}

static void add(struct folders *folders, struct folder folder)
{
    folders->items = alloc_grow(folders->items, folders->count, sizeof folder);
    folders->items[folders->count++] = folder;
}

static void free_folders(struct folders *folders)
{
    for (size_t i = 0; i < folders->count; i++)
        fields_free(FIELDS, &folders->items[i]);
    free(folders->items);
    *folders = (struct folders){0};
}

static int by_path(const void *left, const void *right)
{
    return strcmp(((const struct folder *)left)->path, ((const struct folder *)right)->path);
}

static bool is_folder(DIR *entries, const struct dirent *entry)
{
    struct stat status;
    return entry->d_type == DT_DIR ||
           (entry->d_type == DT_UNKNOWN &&
            fstatat(dirfd(entries), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            S_ISDIR(status.st_mode));
}

static void list(const struct secret_index *self, struct folder *folder)
{
    DIR *entries = opendir(folder->path);
    bool is_home = !strcmp(folder->path, self->spec->home);
    bool is_environment = false;
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        const char *name = entry->d_name;
        if (!strcmp(name, ".") || !strcmp(name, ".."))
            continue;
        folder->entry_count++;
        is_environment |= marks_environment(name);
        if ((is_home && *name == '.') || secrets_suspect(name))
            strlist_add(&folder->suspects, name);
        if (!(is_home && *name == '.') && is_folder(entries, entry) && !is_skipped(name))
            strlist_add(&folder->folders, name);
    }
    if (entries)
        closedir(entries);
    if (is_environment && !path_within(self->spec->folder, folder->path))
        strlist_free(&folder->folders);
}

/* Redoubt's own state, which is hidden as a whole and changes with each cell. */
static bool is_state(const struct secret_index *self, const char *path)
{
    return path_within(self->spec->session_dir, path) &&
           path_within(path_beneath(self->spec->session_dir, path), STATE_DIR_SESSIONS);
}

static void watch(struct secret_index *self, const char *path)
{
    if (self->events >= 0 && inotify_add_watch(self->events, path, EVENTS) < 0 && errno == ENOSPC) {
        alloc_close_at(&self->events);
        self->lacks_events = true;
    }
}

static void visit(struct secret_index *self, const char *path, uint64_t now, unsigned depth)
{
    struct stat status;
    if (is_state(self, path))
        return;
    watch(self, path);
    if (lstat(path, &status) < 0 || !S_ISDIR(status.st_mode))
        return;
    struct folder folder = {.path = alloc_string(path), .stamp = file_version_of(&status)};
    struct folder *known = self->known.count ? bsearch(&folder, self->known.items,
                                                       self->known.count, sizeof folder, by_path)
                                             : NULL;
    if (known && known->stamp == folder.stamp) {
        folder = (struct folder){folder.path, folder.stamp, known->entry_count, known->suspects,
                                 known->folders};
        known->suspects = known->folders = (struct strlist){0};
    } else {
        list(self, &folder);
        self->listed_count += 1 + folder.entry_count;
    }
    if (units_nanoseconds(status.st_ctim) +
            (status.st_ctim.tv_nsec ? FILE_VERSION_DATE_LAG : COARSE_DATE_LAG) >
        now)
        folder.stamp = 0;
    add(&self->found, folder);
    self->entry_count += folder.entry_count;
    for (size_t i = 0; i < folder.suspects.count; i++)
        strlist_adopt(&self->suspects, path_join(path, folder.suspects.items[i]));
    for (size_t i = 0; depth < TREE_MAX_DEPTH && i < folder.folders.count; i++) {
        AUTO_FREE char *inner = path_join(path, folder.folders.items[i]);
        visit(self, inner, now, depth + 1);
    }
}

static void append_title(const struct secret_index *self, struct buffer *out)
{
    AUTO_BUFFER title = {0};
    buffer_printf(&title, "%s ", self->spec->home);
    secrets_describe(&title);
    frame_append_part(out, buffer_slice(&title));
}

static void load(struct secret_index *self)
{
    AUTO_FREE char *path = path_join(self->spec->project_state, CACHE);
    AUTO_BUFFER bytes = {0};
    AUTO_BUFFER title = {0};
    struct slice part;
    if (path_read(path, MAX_CACHE_SIZE, &bytes, ERROR_IGNORED) < 0)
        return;
    struct slice rest = buffer_slice(&bytes);
    append_title(self, &title);
    if (!slice_take(&rest, buffer_size(&title), &part) ||
        !slice_is_same(part, buffer_slice(&title)))
        return;
    for (struct folder folder = {0};
         frame_take_part(&rest, &part) && fields_decode(FIELDS, &folder, part);
         folder = (struct folder){0})
        add(&self->known, folder);
}

static void save(const struct secret_index *self)
{
    AUTO_FREE char *path = path_join(self->spec->project_state, CACHE);
    AUTO_BUFFER bytes = {0};
    AUTO_BUFFER part = {0};
    append_title(self, &bytes);
    for (size_t i = 0; i < self->known.count; i++) {
        fields_encode(FIELDS, &self->known.items[i], &part);
        frame_append_part(&bytes, buffer_slice(&part));
        buffer_clear(&part);
    }
    if (path_make_folders(self->spec->project_state, 0700, ERROR_IGNORED) < 0)
        return;
    AUTO_CLOSE int lock = path_lock(AT_FDCWD, self->spec->project_state, LOCK_EX | LOCK_NB);
    if (lock >= 0)
        path_replace(path, 0600, buffer_slice(&bytes), ERROR_IGNORED);
}

static void search(struct secret_index *self)
{
    strlist_free(&self->suspects);
    self->entry_count = self->listed_count = 0;
    visit(self, self->spec->project, units_date(), 0);
    free_folders(&self->known);
    self->known = self->found;
    self->found = (struct folders){0};
    if (self->known.count)
        qsort(self->known.items, self->known.count, sizeof *self->known.items, by_path);
    if (self->listed_count > FEW_ENTRIES)
        save(self);
    self->stamp = 0;
    for (size_t i = 0; i < self->suspects.count; i++) {
        struct stat status;
        if (lstat(self->suspects.items[i], &status) == 0)
            self->stamp += S_ISDIR(status.st_mode) ? status.st_ino : file_version_of(&status);
    }
}

static bool is_large(const struct secret_index *self)
{
    return self->known.count > FEW_FOLDERS || self->entry_count > FEW_ENTRIES;
}

/* They are set up during the next search, so that nothing slips in between. */
static void ask_for_events(struct secret_index *self)
{
    if (self->spec->once || self->events >= 0 || self->lacks_events)
        return;
    self->events = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    self->lacks_events = self->events < 0;
}

struct secret_index *secret_index_new(const struct spec *spec)
{
    struct secret_index *self = alloc_zeroed(sizeof *self);
    *self = (struct secret_index){.spec = spec, .events = -1};
    load(self);
    if (self->known.count)
        ask_for_events(self);
    search(self);
    return self;
}

static bool has_telling_event(const struct secret_index *self)
{
    AUTO_BUFFER events = {0};
    bool has_home = path_within(self->spec->home, self->spec->project);
    bool tells = false;
    for (; buffer_read(&events, self->events, 64 * KIB) > 0; buffer_clear(&events)) {
        struct inotify_event event;
        for (struct slice rest = buffer_slice(&events), part;
             slice_take(&rest, sizeof event, &part);) {
            memcpy(&event, part.data, sizeof event);
            slice_take(&rest, event.len, &part);
            tells |= (event.mask & (IN_ISDIR | IN_Q_OVERFLOW)) ||
                     (event.len && (secrets_suspect(part.data) || (has_home && *part.data == '.')));
        }
    }
    return tells;
}

bool secret_index_follow(struct secret_index *self)
{
    uint64_t before = self->stamp;
    if (self->events >= 0 && !has_telling_event(self))
        return false;
    if (is_large(self))
        ask_for_events(self);
    search(self);
    return self->stamp != before;
}

const struct strlist *secret_index_suspects(const struct secret_index *self)
{
    return &self->suspects;
}

void secret_index_free(struct secret_index *self)
{
    if (!self)
        return;
    free_folders(&self->known);
    strlist_free(&self->suspects);
    alloc_close_at(&self->events);
    free(self);
}
