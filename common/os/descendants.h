/* The processes beneath one that adopts orphans, and that none can therefore leave. */
#pragma once

#include "common/strlist.h"

#include <sys/types.h>

/* Their pids as text. One that is changing parents may be missed. */
struct strlist descendants_list(pid_t ancestor);
/* `task` may be any thread. */
bool descendants_include(pid_t ancestor, pid_t task);
/* A number of /proc/PID/stat, counted from 1 as in proc(5). Returns -1 if there is none. */
long descendants_read_stat(pid_t task, int field);
/* Kills and reaps all those of this process. */
void descendants_end(void);
