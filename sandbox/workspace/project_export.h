/* The session's versions of the project's files, on their way to another session. */
#pragma once

#include "sandbox/snapshots/file_store.h"
#include "sandbox/workspace/publisher.h"

/* Adds them to the store's FILE_STORE_EXPORTED. `forked` is as in struct spec. */
int project_export_write(const struct held *held, uint64_t forked, struct file_store *store,
                         struct error *error);
/* Makes them this session's, in place of its own, and records that under `mark`. */
int project_export_apply(const struct publisher *publisher, const struct file_store *source,
                         uint64_t mark, struct error *error);
