/* What the host leaves for a guest's first process, in its initramfs and in its machine. */
#pragma once

#include "common/fields.h"

#define GUEST_CONFIG_FILE "config"
/* Both 9p shares show the sandbox's root. The second is read-only, and for what may be cached. */
#define GUEST_LIVE_TAG "live"
#define GUEST_CONSTANT_TAG "constant"
/* The stream's virtio port, and the most writes to it that can be waiting for the host. */
#define GUEST_PORT "1"
#define GUEST_PORT_QUEUE 1024

struct guest_config {
    struct strlist modules; /* files of the initramfs, each after those it needs */
    struct strlist constants;
    struct strlist command, env; /* init's */
    char *folder;
    uint64_t umask;
    uint64_t memory, pids, file_size; /* 0 is no limit */
    uint64_t open_files, most_open_files;
};

extern const struct field GUEST_CONFIG_FIELDS[];
