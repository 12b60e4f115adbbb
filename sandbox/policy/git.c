#include "sandbox/policy/git.h"

#include "common/digest.h"
#include "common/os/path.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_CONFIG_SIZE (16 * MIB)
#define MAX_INDEX_SIZE (512 * MIB)

/* From gitformat-index(5). */
#define MODE_OFFSET 24
#define ID_OFFSET 40
#define ASSUMED_UNCHANGED 0x80 /* these three are in the first byte of the flags */
#define EXTENDED 0x40
#define STAGE 0x30
#define NAME_MASK 0xfff
#define SHA1_SIZE 20
#define SHA256_SIZE 32

static bool read_whole(int file, size_t limit, struct buffer *out)
{
    struct stat status;
    if (fstat(file, &status) < 0 || !S_ISREG(status.st_mode) || lseek(file, 0, SEEK_SET) < 0)
        return false;
    ssize_t count;
    while ((count = buffer_read(out, file, MIB)) > 0 && buffer_size(out) <= limit)
        continue;
    return count == 0;
}

/* Under --files rw a cell could have put a link anywhere on the way. */
static bool read_path(const char *path, size_t limit, struct buffer *out)
{
    AUTO_CLOSE int found = path_open_exactly(path);
    AUTO_FREE char *link = alloc_format("/proc/self/fd/%d", found);
    struct stat status;
    AUTO_CLOSE int file = fstat(found, &status) == 0 && S_ISREG(status.st_mode)
                              ? open(link, O_RDONLY | O_CLOEXEC)
                              : -1;
    return read_whole(file, limit, out);
}

char *git_find_folder(const char *dot_git)
{
    AUTO_BUFFER text = {0};
    struct slice rest =
        read_path(dot_git, MAX_CONFIG_SIZE, &text) ? buffer_slice(&text) : SLICE("");
    struct slice line;
    if (!slice_skip(&rest, "gitdir: ") || !slice_take_line(&rest, &line))
        return alloc_string(dot_git);
    AUTO_FREE char *top = path_parent(dot_git);
    AUTO_FREE char *path =
        alloc_format("%s/%.*s", slice_starts_with(line, "/") ? "" : top, SLICE_ARGS(line));
    return path_normal(path);
}

static bool is_in_repository(const char *path, const char *name)
{
    return !strcmp(basename(path), name) &&
           (strstr(path, "/.git/") || !strncmp(path, ".git/", strlen(".git/")));
}

/* The config */

static bool sets_secret(const char *line)
{
    static const char *const words[] = {"extraheader", "password", "token",
                                        "secret",      "smtppass", "apikey"};
    AUTO_FREE char *key = slice_copy((struct slice){line, strcspn(line, "=")});
    if (line[strspn(line, " \t")] == '[' || !strchr(line, '='))
        return false;
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strcasestr(key, words[i]))
            return true;
    return strcasestr(line, "password=") != NULL; /* as in a helper that echoes it */
}

/* A token may stand as the user of a URL, as well as its password. A user of ssh is neither. */
static bool append_without_users(const char *line, struct buffer *out)
{
    const char *scheme = strstr(line, "://");
    const char *host = scheme ? scheme + strlen("://") : NULL;
    const char *at = host ? memrchr(host, '@', strcspn(host, "/ \t\"")) : NULL;
    bool is_secret = at && (memchr(host, ':', (size_t)(at - host)) || scheme - line < 3 ||
                            strncmp(scheme - 3, "ssh", 3) != 0);
    buffer_append(out, (struct slice){line, host ? (size_t)(host - line) : strlen(line)});
    return (host && append_without_users(is_secret ? at + 1 : host, out)) || is_secret;
}

bool git_clean_config(const char *path, struct buffer *out)
{
    AUTO_BUFFER text = {0};
    bool had_secrets = false;
    bool is_dropped = false;
    read_path(path, MAX_CONFIG_SIZE, &text);
    for (struct slice rest = buffer_slice(&text), slice; slice_take_line(&rest, &slice);) {
        AUTO_FREE char *line = slice_copy(slice);
        is_dropped |= sets_secret(line);
        had_secrets |= is_dropped || append_without_users(line, out);
        buffer_printf(out, "\n");
        is_dropped &= slice.size && slice.data[slice.size - 1] == '\\';
    }
    return had_secrets;
}

bool git_config_has_secrets(const char *path)
{
    AUTO_BUFFER unused = {0};
    return is_in_repository(path, "config") && git_clean_config(path, &unused);
}

/* The index */

struct index {
    struct buffer bytes;
    size_t id_size;
    /* While it is read. */
    struct slice rest;
    uint32_t version, left;
    struct buffer name;
    char *entry;
};

static void free_index(struct index *self)
{
    buffer_free(&self->bytes);
    buffer_free(&self->name);
}

static char *flags_of(const struct index *self)
{
    return self->entry + ID_OFFSET + self->id_size;
}

static bool rewind_index(struct index *self)
{
    self->rest = buffer_slice(&self->bytes);
    buffer_clear(&self->name);
    bool is_index = slice_skip(&self->rest, "DIRC") &&
                    slice_take_u32(&self->rest, &self->version) &&
                    slice_take_u32(&self->rest, &self->left);
    self->version = __builtin_bswap32(self->version);
    self->left = is_index ? __builtin_bswap32(self->left) : 0;
    return is_index && self->version >= 2 && self->version <= 4;
}

/* Version 4 gives each name as the last one less so many bytes, and a new end. */
static bool keep_start_of_name(struct index *self)
{
    size_t dropped = SIZE_MAX;
    struct slice byte = SLICE("\x80");
    for (int left = 4; byte.data[0] & 0x80; left--) {
        if (!left || !slice_take(&self->rest, 1, &byte))
            return false;
        dropped = (dropped + 1) << 7 | (byte.data[0] & 0x7f);
    }
    if (dropped > buffer_size(&self->name))
        return false;
    self->name.end -= dropped;
    return true;
}

/* Returns false at the end, where `left` is 0, and for an entry that is not sound. */
static bool take_entry(struct index *self)
{
    struct slice head;
    struct slice name;
    if (!self->left || !slice_take(&self->rest, ID_OFFSET + self->id_size + 2, &head))
        return false;
    self->entry = (char *)head.data;
    const unsigned char *flags = (const unsigned char *)flags_of(self);
    if (self->version < 4)
        buffer_clear(&self->name);
    if (((flags[0] & EXTENDED) && !slice_take(&self->rest, 2, &head)) ||
        (self->version == 4 && !keep_start_of_name(self)) ||
        !slice_take_until(&self->rest, '\0', &name))
        return false;
    buffer_append(&self->name, name);
    size_t padding = self->version == 4 ? 0 : (size_t)(self->entry - self->rest.data) % 8;
    if (!slice_take(&self->rest, padding, &head) ||
        ((flags[0] << 8 | flags[1]) & NAME_MASK) != LESSER(buffer_size(&self->name), NAME_MASK))
        return false;
    self->left--;
    return true;
}

/* Only the repository's config says which hash it has, so both are tried. */
static bool open_index(struct index *self)
{
    static const size_t sizes[] = {SHA1_SIZE, SHA256_SIZE};
    for (size_t i = 0; i < COUNT_OF(sizes) && rewind_index(self); i++) {
        self->id_size = sizes[i];
        while (take_entry(self))
            continue;
        if (!self->left && self->rest.size >= self->id_size)
            return rewind_index(self);
    }
    self->left = 0;
    return false;
}

static void append_with_checksum(const struct index *self, struct buffer *out)
{
    struct slice body =
        slice_head(buffer_slice(&self->bytes), buffer_size(&self->bytes) - self->id_size);
    struct digest digest = self->id_size == SHA1_SIZE ? digest_sha1_of(body) : digest_of(body);
    buffer_append(out, body);
    buffer_append(out, (struct slice){(const char *)digest.bytes, self->id_size});
}

bool git_is_index(const char *path)
{
    return is_in_repository(path, "index");
}

void git_mark_index(const char *path, const char *top, const struct strlist *hidden,
                    struct buffer *out, struct strlist *marked)
{
    CLEANUP(free_index) struct index index = {0};
    if (!read_path(path, MAX_INDEX_SIZE, &index.bytes) || !open_index(&index)) {
        buffer_append(out, buffer_slice(&index.bytes));
        return;
    }
    AUTO_STRLIST names = {0};
    for (size_t i = 0; i < hidden->count; i++)
        if (path_within(hidden->items[i], top) && *path_beneath(hidden->items[i], top))
            strlist_add(&names, path_beneath(hidden->items[i], top));
    while (take_entry(&index)) {
        const char *name = buffer_string(&index.name);
        for (size_t i = 0; i < names.count; i++) {
            if (*name != *names.items[i] || !path_within(name, names.items[i]))
                continue;
            *flags_of(&index) = (char)(*flags_of(&index) | ASSUMED_UNCHANGED);
            strlist_add(marked, name);
            break;
        }
    }
    append_with_checksum(&index, out);
}

void git_unmark_index(int *index, int old)
{
    CLEANUP(free_index) struct index ours = {0};
    CLEANUP(free_index) struct index theirs = {0};
    AUTO_STRLIST kept = {0};
    AUTO_BUFFER bytes = {0};
    struct stat status;
    if (!read_whole(*index, MAX_INDEX_SIZE, &ours.bytes) || !open_index(&ours) ||
        fstat(*index, &status) < 0)
        return;
    if (read_whole(old, MAX_INDEX_SIZE, &theirs.bytes) && open_index(&theirs))
        while (take_entry(&theirs))
            if (*flags_of(&theirs) & ASSUMED_UNCHANGED)
                strlist_add(&kept, buffer_string(&theirs.name));
    while (take_entry(&ours))
        if ((*flags_of(&ours) & ASSUMED_UNCHANGED) &&
            !strlist_contains(&kept, buffer_string(&ours.name)))
            *flags_of(&ours) = (char)(*flags_of(&ours) & ~ASSUMED_UNCHANGED);
    append_with_checksum(&ours, &bytes);
    AUTO_CLOSE int copy = memfd_create("index", MFD_CLOEXEC);
    if (buffer_write(&bytes, copy) < 0 ||
        futimens(copy, (struct timespec[]){status.st_atim, status.st_mtim}) < 0)
        return;
    alloc_close_at(index);
    *index = take_fd(&copy);
}

static bool is_same_entry(struct index *one, struct index *other)
{
    const char *flags[] = {flags_of(one), flags_of(other)};
    return slice_is_same(buffer_slice(&one->name), buffer_slice(&other->name)) &&
           !memcmp(one->entry + MODE_OFFSET, other->entry + MODE_OFFSET, 4) &&
           !memcmp(one->entry + ID_OFFSET, other->entry + ID_OFFSET, one->id_size) &&
           !((*flags[0] ^ *flags[1]) & (STAGE | EXTENDED)) &&
           (!(*flags[0] & EXTENDED) || !memcmp(flags[0] + 2, flags[1] + 2, 2));
}

bool git_has_same_entries(int one, int other)
{
    CLEANUP(free_index) struct index first = {0};
    CLEANUP(free_index) struct index second = {0};
    if (!read_whole(one, MAX_INDEX_SIZE, &first.bytes) ||
        !read_whole(other, MAX_INDEX_SIZE, &second.bytes))
        return false;
    if (!open_index(&first) || !open_index(&second) || first.left != second.left ||
        first.id_size != second.id_size)
        return slice_is_same(buffer_slice(&first.bytes), buffer_slice(&second.bytes));
    while (take_entry(&first) && take_entry(&second))
        if (!is_same_entry(&first, &second))
            return false;
    /* A split index has its entries in another file. */
    return !slice_starts_with(first.rest, "link") && !slice_starts_with(second.rest, "link");
}
