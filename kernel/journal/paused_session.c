#include "kernel/journal/paused_session.h"

#include "common/fields.h"
#include "common/frame.h"
#include "common/name.h"
#include "common/os/path.h"
#include "common/os/tree.h"
#include "kernel/journal/journal_folder.h"
#include "kernel/journal/journal_format.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* The note is a part with these, and then two words for each execution. */
#define FIELD(name) FIELD_OF(pause, name)
static const struct field FIELDS[] = {FIELD(files), FIELD(apart),   FIELD(forked),
                                      FIELD(mark),  FIELD(waiting), {FIELD_END, 0}};

int paused_session_take(struct journal *self, int journals, const char *name,
                        const struct resumption *from, struct error *error)
{
    AUTO_FREE char *paused = from->fork ? alloc_format(FORK_PREFIX "%s", from->fork)
                                        : alloc_format(PAUSED_PREFIX "%s", name);
    bool exists = faccessat(journals, paused, F_OK, 0) == 0;
    if (exists && !from->resumes && !from->fork)
        buffer_printf(&self->notices, "This session starts empty. Its paused state is kept until "
                                      "the next pause; --resume goes on from that. ");
    if (!exists || (!from->resumes && !from->fork))
        return 0;
    AUTO_CLOSE int unused = journal_folder_lock_unused(journals, name);
    if (unused < 0 && faccessat(journals, name, F_OK, 0) == 0)
        return -EWOULDBLOCK;
    alloc_close_at(&unused);
    tree_remove(journals, name);
    if (renameat(journals, paused, journals, name) < 0)
        return error_errno(error, "cannot take up %s", paused);
    self->was_paused = true;
    self->is_paused = !from->fork;
    return 0;
}

int paused_session_load(struct journal *self, struct error *error)
{
    AUTO_FREE char *path = path_join(self->path, PAUSE);
    AUTO_BUFFER bytes = {0};
    if (path_read(path, HISTORY_MAX_SIZE, &bytes, error) < 0)
        return -EIO;
    struct slice rest = buffer_slice(&bytes);
    struct slice part;
    if (!frame_take_part(&rest, &part) || !fields_decode(FIELDS, &self->pause, part))
        return error_set(error, "%s is damaged", path);
    for (uint32_t i = 0, mark, changed;
         i < self->history.count && slice_take_u32(&rest, &mark) && slice_take_u32(&rest, &changed);
         i++) {
        self->history.executions[i].file_mark = mark;
        self->history.executions[i].changed_files = changed;
    }
    return 0;
}

/* Marks are of use only with the sandbox's own folder. `history` is NULL without that. */
static int write_note(const char *folder, const struct pause *pause, const struct history *history,
                      struct error *error)
{
    AUTO_FREE char *path = path_join(folder, PAUSE);
    AUTO_BUFFER part = {0};
    AUTO_BUFFER bytes = {0};
    fields_encode(FIELDS, pause, &part);
    frame_append_part(&bytes, buffer_slice(&part));
    for (uint32_t i = 0; history && i < history->count; i++) {
        buffer_append_u32(&bytes, (uint32_t)history->executions[i].file_mark);
        buffer_append_u32(&bytes, history->executions[i].changed_files);
    }
    return path_replace(path, 0600, buffer_slice(&bytes), error);
}

int paused_session_note(const struct journal *self, struct error *error)
{
    if (self->behind || self->file < 0)
        return error_set(error, "the journal cannot be written");
    return write_note(self->path, &self->pause, self->is_shared ? NULL : &self->history, error);
}

void paused_session_store(const struct journal *self)
{
    AUTO_FREE char *parent = path_parent(self->path);
    AUTO_FREE char *paused = alloc_format(PAUSED_PREFIX "%s", basename(self->path));
    AUTO_CLOSE int journals = path_lock(AT_FDCWD, parent, LOCK_EX);
    tree_remove(journals, paused);
    if (renameat(journals, basename(self->path), journals, paused) < 0)
        log_line("cannot set %s aside: %s", self->path, strerror(errno));
}

char *paused_session_make_fork(const struct journal *self, const struct strlist *waiting,
                               struct error *error)
{
    AUTO_FREE char *parent = path_parent(self->path ? self->path : "");
    AUTO_FREE char *folder = alloc_format("%s/" FORK_PREFIX "XXXXXX", parent);
    if (!self->path || !mkdtemp(folder)) {
        error_errno(error, "cannot create a folder beside the journal");
        return NULL;
    }
    AUTO_FREE char *path = path_join(folder, JOURNAL);
    AUTO_BUFFER bytes = {0};
    struct pause pause = {journal_files_of_fork(self), true,
                          self->pause.forked ? self->pause.forked : units_date(), 0, *waiting};
    journal_append_title(&bytes, self->seed);
    for (uint32_t i = 0; i < self->history.count; i++)
        journal_append_event(&bytes, self->history.executions[i].bytes);
    if (path_write(path, 0600, buffer_slice(&bytes), error) >= 0 &&
        write_note(folder, &pause, NULL, error) >= 0)
        return alloc_string(folder);
    paused_session_remove(folder);
    return NULL;
}

char *paused_session_read_fork(const struct journal *self, const char *id, struct history *history,
                               struct error *error)
{
    if (name_check(id, error) < 0)
        return NULL;
    AUTO_FREE char *parent = path_parent(self->path ? self->path : "");
    AUTO_FREE char *folder = alloc_format("%s/" FORK_PREFIX "%s", parent, id);
    AUTO_FREE char *path = path_join(folder, JOURNAL);
    AUTO_BUFFER bytes = {0};
    if (path_read(path, 2 * HISTORY_MAX_SIZE, &bytes, error) < 0) {
        error_set(error, "the fork's state is not in this session's state folder");
        return NULL;
    }
    struct journal_reading reading = journal_read(buffer_slice(&bytes), history);
    if (reading.status == JOURNAL_WHOLE && reading.seed == self->seed)
        return alloc_string(folder);
    error_set(error, reading.status == JOURNAL_WHOLE ? "that session is no fork of this one"
                                                     : "the fork's journal is damaged");
    paused_session_remove(folder);
    return NULL;
}

void paused_session_remove(const char *folder)
{
    tree_remove(AT_FDCWD, folder);
}
