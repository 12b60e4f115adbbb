#include "kernel/journal/journal_folder.h"

#include "common/os/path.h"
#include "sandbox/policy/state_dir.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

char *journal_folder_find_parent(const char *shared, const char *folder, struct error *error)
{
    AUTO_FREE char *folder_state =
        shared ? state_dir_of_folder_in(shared, folder) : state_dir_of_folder(folder, error);
    return folder_state ? alloc_format("%s/" JOURNALS, folder_state) : NULL;
}

/* On NFS a folder's lock is known to one machine only. That of a file for writing is to all. */
bool journal_folder_is_taken(int journal)
{
    return flock(journal, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK;
}

int journal_folder_lock_unused(int journals, const char *name)
{
    AUTO_CLOSE int lock = path_lock(journals, name, LOCK_EX | LOCK_NB);
    AUTO_CLOSE int journal = openat(lock, JOURNAL, O_WRONLY | O_CLOEXEC);
    return journal_folder_is_taken(journal) ? -1 : take_fd(&lock);
}

usec_t journal_folder_age_of(int at, const char *path)
{
    struct stat status;
    uint64_t now = units_date();
    if (fstatat(at, path, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return UINT64_MAX;
    return (now - LESSER(units_nanoseconds(status.st_mtim), now)) / 1000;
}
