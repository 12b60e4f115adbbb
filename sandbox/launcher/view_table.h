/* Turns a mount plan into a broker's table; see broker/view.h. */
#pragma once

#include "sandbox/broker/view.h"
#include "sandbox/mounts/mount_plan.h"

/* In the session's folder. */
#define VIEW_TABLE_ROOT VIEW_FOLDER "/root"
#define VIEW_TABLE_SHM "shm"

/* It also makes the files and folders that only the table needs. */
int view_table_make(const struct spec *spec, const struct mount_plan *plan, bool overlaid,
                    struct strlist *table, struct error *error);
