#include "common/os/file_version.h"

#include "common/units.h"

uint64_t file_version_of(const struct stat *status)
{
    const uint64_t facts[] = {status->st_ino, (uint64_t)status->st_size, status->st_mode,
                              units_nanoseconds(status->st_mtim),
                              units_nanoseconds(status->st_ctim)};
    uint64_t stamp = 0;
    for (size_t i = 0; i < COUNT_OF(facts); i++) {
        stamp = (stamp ^ facts[i]) * 0x9e3779b97f4a7c15U;
        stamp ^= stamp >> 32;
    }
    return GREATER(stamp, FILE_VERSION_FIRST_FREE);
}

uint64_t file_version_of_path(const char *path)
{
    struct stat status;
    return stat(path, &status) < 0 ? 0 : file_version_of(&status);
}
