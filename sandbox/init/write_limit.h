/* Stops and allows the growth of files, for every process of the sandbox but init. */
#pragma once

#include <sys/types.h>

/* It takes INIT_STOP_WRITES and INIT_ALLOW_WRITES from the launcher, and ignores the rest. */
void write_limit_obey(int signal, pid_t sender);
