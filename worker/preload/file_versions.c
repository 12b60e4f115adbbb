#include "worker/preload/file_versions.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static bool has_its_date(const struct file_version *version)
{
    struct stat status;
    if (system_stat(AT_FDCWD, version->path, &status, 0) < 0)
        return version->size < 0;
    return status.st_size == version->size && system_date_of(&status) == version->date;
}

void file_version_confirm(struct file_version *version)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    version->seen = system_date_of(&(struct stat){.st_mtim = now});
    if (!has_its_date(version))
        version->state = VERSION_LOST;
}

static bool copy_blocks(const struct file_version *version, const char *blocks, int file)
{
    static char block[VERSION_BLOCK_SIZE];
    bool is_whole = true;
    for (int64_t offset = 0; is_whole && offset < version->size; offset += VERSION_BLOCK_SIZE) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s%lld", blocks, (long long)offset / VERSION_BLOCK_SIZE);
        ssize_t size = pread(file, block, sizeof block, offset);
        int copy = system_open(path, O_WRONLY | O_CREAT | O_EXCL, 0600);
        is_whole = size > 0 && pwrite(copy, block, (size_t)size, 0) == size;
        close(copy);
    }
    return is_whole;
}

void file_version_copy(struct file_version *version, const char *blocks, int readable)
{
    struct stat status;
    bool exists = system_stat(AT_FDCWD, version->path, &status, 0) == 0;
    version->size = exists ? status.st_size : -1;
    version->date = exists ? system_date_of(&status) : 0;
    version->mode = exists ? (int32_t)(status.st_mode & ACCESSPERMS) : 0;
    /* A fork gets a database with its log merged or rolled back, under the same date. */
    version->is_racy = true;
    if (!exists || version->state != VERSION_COPIED)
        return;
    int file = readable == DESCRIPTOR_NONE ? system_open(version->path, O_RDONLY | O_NONBLOCK, 0)
                                           : readable;
    if (!S_ISREG(status.st_mode) || !copy_blocks(version, blocks, file))
        version->state = VERSION_DATED;
    if (readable == DESCRIPTOR_NONE)
        close(file);
}

/* By a file that was there before the checkpoint, and whose contents are nowhere else. */
static bool is_replaced(const struct file_version *version)
{
    struct stat status;
    return system_stat(AT_FDCWD, version->path, &status, 0) == 0 && !has_its_date(version) &&
           system_date_of(&status) < version->seen;
}

static bool restore_block(struct file_version *version, const char *blocks, int file,
                          int64_t offset)
{
    static char old[VERSION_BLOCK_SIZE];
    static char now[VERSION_BLOCK_SIZE];
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%lld", blocks, (long long)offset / VERSION_BLOCK_SIZE);
    int64_t left = version->size - offset;
    size_t size = left < VERSION_BLOCK_SIZE ? (size_t)left : VERSION_BLOCK_SIZE;
    int block = system_open(path, O_RDONLY, 0);
    bool is_read = block >= 0 && read(block, old, size) == (ssize_t)size;
    close(block);
    if (is_read && pread(file, now, size, offset) == (ssize_t)size && !memcmp(old, now, size))
        return true;
    version->is_set_back = true;
    return is_read && pwrite(file, old, size, offset) == (ssize_t)size;
}

/* One that is only compared is opened for reading, so the first difference makes this fail. */
static bool restore_contents(struct file_version *version, const char *blocks)
{
    bool may_write = version->state == VERSION_COPIED;
    if (version->size < 0)
        return may_write && (unlink(version->path) == 0 || errno == ENOENT);
    int file = system_open(version->path, O_NONBLOCK | (may_write ? O_RDWR | O_CREAT : O_RDONLY),
                           (mode_t)version->mode);
    bool is_whole = file >= 0;
    for (int64_t offset = 0; is_whole && offset < version->size; offset += VERSION_BLOCK_SIZE)
        is_whole = restore_block(version, blocks, file, offset);
    if (is_whole && lseek(file, 0, SEEK_END) != version->size)
        version->is_set_back = is_whole = ftruncate(file, version->size) == 0;
    close(file);
    return is_whole;
}

void file_version_restore(struct file_version *version, const char *blocks)
{
    bool has_copy = version->state == VERSION_COPIED || version->state == VERSION_COMPARED;
    if (has_its_date(version) && !(has_copy && version->is_racy))
        return;
    if (!has_copy || is_replaced(version) || !restore_contents(version, blocks))
        version->state = VERSION_LOST;
}

/* Its path may lead to another file by now, with the same contents. */
static bool map_again(const struct shared_mapping *mapping)
{
    if (mapping->file->state == VERSION_LOST)
        return false;
    int file =
        system_open(mapping->file->path, mapping->protection & PROT_WRITE ? O_RDWR : O_RDONLY, 0);
    void *start = mmap(mapping->start, mapping->size, mapping->protection, MAP_SHARED | MAP_FIXED,
                       file, (off_t)mapping->offset);
    close(file);
    return start != MAP_FAILED;
}

void shared_mapping_restore(struct shared_mapping *mapping)
{
    if (mapping->contents)
        memcpy(mapping->start, mapping->contents, mapping->size);
    else
        mapping->is_lost = !mapping->file || !map_again(mapping);
}
