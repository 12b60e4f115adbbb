#include "kernel/journal/journal_file.h"

#include "common/digest.h"
#include "common/os/idmap.h"
#include "common/os/path.h"
#include "common/os/tree.h"
#include "kernel/journal/journal_folder.h"
#include "kernel/journal/journal_format.h"
#include "kernel/journal/notebook_identity.h"
#include "kernel/journal/retention.h"
#include "sandbox/policy/environment.h"
#include "sandbox/policy/state_dir.h"
#include "sandbox/snapshots/saved_values.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/utsname.h>
#include <unistd.h>

#define MACHINE "machine"
/* After a clean shutdown a journal is only an offer, and one this large is not worth reading. */
#define MAX_OFFER_SIZE (64 * MIB)
/* On a journal's mode, which a full disk can still change: events are missing at its end. */
#define INCOMPLETE S_IXUSR

static char *name_for(const struct layer_owner *owner)
{
    if (owner->session)
        return alloc_format(NAMED_PREFIX "%s", owner->session);
    AUTO_FREE char *path = path_normal(owner->kernel);
    struct digest digest = digest_of(slice_of(path));
    uint64_t head;
    memcpy(&head, digest.bytes, sizeof head);
    return alloc_format("kernel-%016jx", (uintmax_t)head);
}

static bool is_newer_format(int journal)
{
    AUTO_CLOSE int file = openat(journal, JOURNAL, O_RDONLY | O_CLOEXEC);
    AUTO_BUFFER title = {0};
    struct history none;
    history_init(&none);
    buffer_read(&title, file, 32);
    bool newer = journal_read(buffer_slice(&title), &none).status == JOURNAL_NEWER;
    history_free(&none);
    return newer;
}

/* The name of the latest unused journal of that notebook, or NULL. The caller frees it. */
static char *find_latest(int journals, const char *notebook)
{
    AUTO_STRLIST names = path_list(journals, ".");
    const char *best = NULL;
    usec_t least_age = UINT64_MAX;
    for (size_t i = 0; i < names.count; i++) {
        AUTO_CLOSE int unused = journal_folder_lock_unused(journals, names.items[i]);
        if (unused >= 0 && !strncmp(names.items[i], "kernel-", strlen("kernel-")) &&
            notebook_identity_names(unused, notebook) &&
            journal_folder_age_of(unused, JOURNAL) < least_age && !is_newer_format(unused)) {
            best = names.items[i];
            least_age = journal_folder_age_of(unused, JOURNAL);
        }
    }
    return best ? alloc_string(best) : NULL;
}

static bool inherit(int journals, const char *name, const char *notebook)
{
    AUTO_FREE char *latest = find_latest(journals, notebook);
    return latest && renameat(journals, latest, journals, name) == 0;
}

/* Returns 1 if it was another kernel's, or a negative errno: EWOULDBLOCK if it is in use. */
static int claim(struct journal *self, const char *shared, const char *folder,
                 const struct layer_owner *owner, const struct resumption *from,
                 struct error *error)
{
    AUTO_FREE char *parent = journal_folder_find_parent(shared, folder, error);
    if (!parent || path_make_folders(parent, 0700, error) < 0)
        return -EIO;
    AUTO_CLOSE int journals = path_lock(AT_FDCWD, parent, LOCK_EX);
    AUTO_FREE char *name = name_for(owner);
    const char *notebook = owner->notebook ? owner->notebook : "";
    int taken = paused_session_take(self, journals, name, from, error);
    if (taken < 0)
        return taken;
    bool inherited = *notebook && !owner->session && faccessat(journals, name, F_OK, 0) < 0 &&
                     inherit(journals, name, notebook);
    self->path = alloc_format("%s/%s", parent, name);
    if (path_make_folders(self->path, 0700, error) < 0)
        return -EIO;
    if ((self->lock = path_lock(journals, name, LOCK_EX | LOCK_NB)) < 0)
        return error_errno(error, "cannot lock %s", self->path);
    return inherited;
}

static void warn(struct journal *self, const char *cause)
{
    if (!self->behind) {
        buffer_printf(&self->notices,
                      "The journal cannot be written (%s). The session goes on, but would not "
                      "outlive a kill of the kernel itself. ",
                      cause);
        log_line("the journal cannot be written: %s", cause);
    }
    self->behind = true;
}

/* Writes all events that the file lacks, so it catches up once there is room again. */
static void flush(struct journal *self)
{
    AUTO_BUFFER bytes = {0};
    if (self->file < 0)
        return;
    if (!self->size)
        journal_append_title(&bytes, self->seed);
    uint32_t end =
        self->behind ? LESSER(self->written + 64, self->history.count) : self->history.count;
    for (uint32_t i = self->written; i < end; i++)
        journal_append_event(&bytes, self->history.executions[i].bytes);
    off_t size = (off_t)buffer_size(&bytes);
    int result = buffer_write(&bytes, self->file);
    if (result < 0) {
        warn(self, strerror(-result));
        fchmod(self->file, 0600 | INCOMPLETE);
        if (ftruncate(self->file, self->size) < 0)
            alloc_close_at(&self->file);
        return;
    }
    self->size += size;
    self->written = end;
    if (end < self->history.count)
        flush(self);
    else if (self->behind)
        self->behind = fchmod(self->file, 0600) < 0;
}

static void start_anew(struct journal *self)
{
    history_free(&self->history);
    history_init(&self->history);
    self->written = 0;
    self->size = 0;
    if (self->file >= 0 && ftruncate(self->file, 0) < 0)
        alloc_close_at(&self->file);
    /* The files are named by index. The folder itself may be mounted. */
    AUTO_CLOSE int saved = openat(self->lock, SAVED, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    AUTO_STRLIST names = path_list(saved, ".");
    for (size_t i = 0; i < names.count; i++)
        tree_remove(saved, names.items[i]);
    tree_remove(self->lock, SAVED SAVED_VALUES_INHERITED);
}

/* A shared one is synced at each write, since what a machine has only cached dies with it. */
static int open_journal(const char *path, bool shared, struct error *error)
{
    AUTO_CLOSE int file =
        open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | (shared ? O_DSYNC : 0), 0600);
    if (file < 0)
        return error_errno(error, "cannot open %s", path);
    return journal_folder_is_taken(file) ? -EWOULDBLOCK : take_fd(&file);
}

/* The events stay as they are, and so does the size of the first line. */
static int raise_format(const char *path, struct error *error)
{
    AUTO_BUFFER title = {0};
    journal_append_format(&title);
    AUTO_CLOSE int file = open(path, O_WRONLY | O_CLOEXEC);
    return buffer_write(&title, file) < 0 ? error_errno(error, "cannot write %s", path) : 0;
}

static int load(struct journal *self, bool inherited, struct error *error)
{
    AUTO_FREE char *path = alloc_format("%s/" JOURNAL, self->path);
    AUTO_BUFFER bytes = {0};
    AUTO_CLOSE int file = open_journal(path, self->is_shared, error);
    int result = file < 0 ? file : path_read(path, 2 * HISTORY_MAX_SIZE, &bytes, error);
    if (result < 0)
        return result;
    struct journal_reading reading = journal_read(buffer_slice(&bytes), &self->history);
    if (reading.status == JOURNAL_NEWER) {
        error_set(error, "%s was written by a newer Redoubt, and is left as it is", path);
        error_advise(error,
                     "Use that Redoubt or another --session, or delete it with `redoubt forget`.");
        return -EPROTO;
    }
    struct stat status;
    self->file = take_fd(&file);
    if (fstat(self->file, &status) < 0 || ftruncate(self->file, (off_t)reading.sound_size) < 0 ||
        fchmod(self->file, 0600) < 0)
        return error_errno(error, "cannot open %s", path);
    if (reading.is_older && reading.sound_size && raise_format(path, error) < 0)
        return -EIO;
    self->size = (off_t)reading.sound_size;
    self->written = self->history.count;
    bool unclean = self->history.epoch < self->history.count;
    bool whole = reading.status != JOURNAL_DAMAGED && !(status.st_mode & INCOMPLETE);
    self->resumed = unclean && whole && !inherited;
    if (!whole)
        buffer_printf(&self->notices,
                      "The journal of the last kernel is damaged or incomplete, so this one starts "
                      "empty. `%%redoubt restore` brings back what it does hold. ");
    if (!self->history.count || (!self->resumed && reading.sound_size > MAX_OFFER_SIZE))
        start_anew(self);
    if (self->history.count || (self->was_paused && reading.sound_size))
        self->seed = reading.seed;
    if (!self->resumed && self->history.epoch < self->history.count)
        journal_record(self, &(struct event){.kind = EVENT_CLEAN});
    futimens(self->file, NULL);
    return 0;
}

static int furnish(struct journal *self, const struct layer_owner *owner, struct error *error)
{
    AUTO_FREE char *saved = alloc_format("%s/" SAVED, self->path);
    if (idmap_make_folder(saved, 0700, error) < 0)
        return -EIO;
    self->saved = alloc_string(saved);
    return notebook_identity_write(self->path, owner->notebook ? owner->notebook : "", error);
}

/* The journal is all that moves, so a cell may find older files than those that it wrote. */
static void note_machine(struct journal *self)
{
    struct utsname host = {0};
    uname(&host);
    AUTO_FREE char *state = state_dir_find(ERROR_IGNORED);
    AUTO_FREE char *here = alloc_format("%s:%s", host.nodename, state ? state : "");
    AUTO_FREE char *note = alloc_format("%s/" MACHINE, self->path);
    AUTO_BUFFER last = {0};
    if (self->history.count && !self->was_paused &&
        path_read(note, KIB * 8, &last, ERROR_IGNORED) >= 0 &&
        strcmp(buffer_string(&last), here) != 0)
        buffer_printf(&self->notices,
                      "The session has moved to another machine. Changes to files that were not "
                      "published, /tmp and %%pip packages have stayed behind, in %s. ",
                      buffer_string(&last));
    path_write(note, 0600, slice_of(here), ERROR_IGNORED);
}

static int take_up(struct journal *self, const struct resumption *from, struct error *error)
{
    self->exported = path_join(self->path, EXPORTED);
    if (self->was_paused)
        return paused_session_load(self, error);
    if (from->fork)
        return error_set(error, "--fork: there is no fork '%s' in this state folder", from->fork);
    if (!from->resumes || self->resumed)
        return 0;
    error_set(error, "--resume: no session of this name is paused in this folder");
    return error_advise(error, "Leave --resume out to start it anew.");
}

int journal_file_open(struct journal *journal, const char *shared, const char *folder,
                      const struct layer_owner *owner, const struct resumption *from,
                      struct error *error)
{
    *journal = (struct journal){.is_shared = shared != NULL,
                                .note_pause = paused_session_note,
                                .make_fork = paused_session_make_fork,
                                .read_fork = paused_session_read_fork,
                                .remove = paused_session_remove,
                                .clear = start_anew,
                                .flush = flush,
                                .lock = -1,
                                .file = -1,
                                .seed = environment_draw_seed()};
    history_init(&journal->history);
    AUTO_FREE char *real = path_resolve(folder);
    uint64_t retained = retention_expire(shared);
    int result = claim(journal, shared, real, owner, from, error);
    if (result >= 0 && (result = load(journal, result, error)) == 0)
        result = furnish(journal, owner, error);
    if (result == 0 && take_up(journal, from, error) < 0)
        return -ENOENT;
    if (result == 0 && shared) {
        unlinkat(journal->lock, SHUT_DOWN, 0);
        note_machine(journal);
    }
    /* Not before the claim, or a session could lose the values that it is about to resume with. */
    if (result == 0 && retained > RETENTION_SAVED_LIMIT)
        retention_trim(shared);
    if (result == -EWOULDBLOCK && owner->session)
        return error_set(error, "--session: '%s' is in use in this folder", owner->session);
    if (result == -EWOULDBLOCK)
        return error_set(error, "another kernel is running with the connection file %s",
                         owner->kernel);
    if (result < 0 && shared)
        return error_wrap(error, "--state");
    if (result < 0 && (from->resumes || from->fork))
        return result;
    if (result < 0 && result != -EPROTO)
        warn(journal, error->text);
    return result == -EPROTO ? result : 0;
}

bool journal_file_note_notebook(struct journal *journal, const char *path)
{
    if (journal->file < 0)
        return false;
    notebook_identity_write(journal->path, path, ERROR_IGNORED);
    if (journal->history.has_offers || journal->history.next_count > 1 ||
        strncmp(basename(journal->path), "kernel-", strlen("kernel-")) != 0)
        return false;
    AUTO_FREE char *parent = path_parent(journal->path);
    AUTO_CLOSE int journals = path_lock(AT_FDCWD, parent, LOCK_EX);
    AUTO_FREE char *latest = find_latest(journals, path);
    return latest != NULL;
}

char *journal_file_find_paused(const struct layer_owner *owner, const char *fork)
{
    AUTO_FREE char *folder = path_resolve(".");
    AUTO_FREE char *parent = journal_folder_find_parent(NULL, folder, ERROR_IGNORED);
    AUTO_FREE char *name = fork ? alloc_string(fork) : name_for(owner);
    return parent ? alloc_format("%s/%s%s", parent, fork ? FORK_PREFIX : PAUSED_PREFIX, name)
                  : alloc_string("");
}

static void note_shutdown(const struct journal *self)
{
    AUTO_FREE char *note = alloc_format("%s/" SHUT_DOWN, self->path);
    path_write(note, 0600, SLICE("\n"), ERROR_IGNORED);
}

void journal_file_close(struct journal *journal)
{
    bool was_open = journal->file >= 0;
    bool clean = journal->history.epoch == journal->history.count;
    if (was_open && clean && journal->is_shared && !journal->is_paused)
        note_shutdown(journal);
    if (was_open)
        notebook_identity_renew(journal->path);
    alloc_close_at(&journal->file); /* NFS keeps the folder of an open file */
    if (was_open && clean && !journal->is_paused)
        tree_remove(journal->lock, SAVED SAVED_VALUES_INHERITED);
    /* One that holds nothing to offer is not worth a week. */
    if (journal->is_paused)
        paused_session_store(journal);
    else if (was_open && (journal->transient || (!journal->history.has_offers && clean)))
        tree_remove(AT_FDCWD, journal->path);
    for (size_t i = 0; i < journal->transient_forks.count; i++)
        paused_session_remove(journal->transient_forks.items[i]);
    strlist_free(&journal->transient_forks);
    strlist_free(&journal->pause.waiting);
    history_free(&journal->history);
    buffer_free(&journal->notices);
    alloc_close_at(&journal->lock);
    alloc_free_at(&journal->path);
    alloc_free_at(&journal->saved);
    alloc_free_at(&journal->exported);
    /* Without the lock, its own values count too. A shared folder waits for its hourly sweep. */
    if (was_open && !journal->is_shared)
        retention_trim(NULL);
}
