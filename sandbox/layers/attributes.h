/*
 * The extended attributes in which a sandbox's programs note how they have used a file of the
 * overlay; see worker/overlay/writes.c. Code can forge them, and then only publishes data
 * files that it could have written as well.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>

#define ATTRIBUTE_PREFIX "user.redoubt."
/* As it was when its writer closed it. */
#define ATTRIBUTE_CLOSED ATTRIBUTE_PREFIX "c"
/* As it was before it was appended to. It is empty if it may have been written in another way. */
#define ATTRIBUTE_APPENDED ATTRIBUTE_PREFIX "a"
/* No attribute, but a question to a broker: where the host has this file or folder. */
#define ATTRIBUTE_HOST_PATH ATTRIBUTE_PREFIX "host"

/* Whether code in a sandbox may use it. */
static inline bool attribute_is_users(const char *name)
{
    return !strncmp(name, "user.", strlen("user.")) &&
           strncmp(name, "user.overlay.", strlen("user.overlay.")) != 0;
}

struct attribute {
    int64_t size, date;
};

/* Without the date's last bit, which the launcher flips. */
static inline struct attribute attribute_of(const struct stat *status)
{
    return (struct attribute){
        status->st_size,
        (status->st_mtim.tv_sec * INT64_C(1000000000) + status->st_mtim.tv_nsec) | 1};
}
