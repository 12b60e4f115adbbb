#include "kernel/journal/saved_files.h"

#include "common/os/path.h"
#include "common/os/tree.h"
#include "kernel/journal/journal_folder.h"

#include <fcntl.h>
#include <stdio.h>

#define SIZE_NOTE "saved-size"
#define SIZE_LABEL "bytes "
/* Sparse files can be of any length, and their sums must not wrap. */
#define MAX_SIZE ((uint64_t)1 << 44)

/* An entry of the folder, with all that is beneath it. */
struct file {
    char *name;
    uint64_t size, date;
};

struct listing {
    struct file *files;
    size_t count;
};

static void listing_free(struct listing *listing)
{
    for (size_t i = 0; i < listing->count; i++)
        free(listing->files[i].name);
    free(listing->files);
}

static uint64_t add_size(uint64_t sum, const struct stat *status)
{
    uint64_t size = GREATER((uint64_t)status->st_size, (uint64_t)status->st_blocks * 512);
    return LESSER(sum + size, MAX_SIZE);
}

static bool add_to_sum(void *context, const struct tree_entry *entry)
{
    uint64_t *sum = context;
    *sum = add_size(*sum, &entry->status);
    return true;
}

static bool add_to_listing(void *context, const struct tree_entry *entry)
{
    struct listing *self = context;
    if (entry->depth == 0) {
        self->files = alloc_grow(self->files, self->count, sizeof *self->files);
        self->files[self->count++] = (struct file){
            .name = alloc_string(entry->name), .date = units_nanoseconds(entry->status.st_mtim)};
    }
    return add_to_sum(&self->files[self->count - 1].size, entry);
}

static uint64_t date_of(int session, const char *name)
{
    struct stat status;
    return fstatat(session, name, &status, AT_SYMLINK_NOFOLLOW) < 0
               ? 0
               : units_nanoseconds(status.st_mtim);
}

/* Each kernel that opens the journal touches it. */
static bool is_note_current(int session)
{
    uint64_t noted = date_of(session, SIZE_NOTE);
    return noted && noted > date_of(session, JOURNAL) && noted > date_of(session, SAVED);
}

static void write_note(int session, uint64_t size)
{
    AUTO_CLOSE int note =
        openat(session, SIZE_NOTE, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (note >= 0)
        dprintf(note, SIZE_LABEL "%ju\n", (uintmax_t)size);
}

uint64_t saved_files_measure(int session)
{
    AUTO_FREE char *note = is_note_current(session) ? path_read_setting(session, SIZE_NOTE) : NULL;
    uint64_t size = note ? path_find_number(note, SIZE_LABEL) : 0;
    if (size)
        return size;
    tree_walk(session, SAVED, true, add_to_sum, &size);
    if (size)
        write_note(session, size);
    return size;
}

static int newest_first(const void *left, const void *right)
{
    const struct file *a = left, *b = right;
    return (a->date < b->date) - (a->date > b->date);
}

uint64_t saved_files_trim(int session, uint64_t room, uint64_t limit)
{
    CLEANUP(listing_free) struct listing listing = {0};
    tree_walk(session, SAVED, true, add_to_listing, &listing);
    if (!listing.count)
        return room;
    qsort(listing.files, listing.count, sizeof *listing.files, newest_first);
    /* A cell may have closed it. */
    if (fchmodat(session, SAVED, 0700, AT_SYMLINK_NOFOLLOW) < 0)
        log_line("cannot open a folder of saved values");
    AUTO_CLOSE int saved = openat(session, SAVED, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    for (size_t i = 0; i < listing.count; i++) {
        const struct file *file = &listing.files[i];
        if (file->size > room)
            tree_remove(saved, file->name);
        if (file->size <= limit)
            room -= LESSER(file->size, room);
    }
    return room;
}
