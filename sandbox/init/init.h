/* What init and those who start it agree on. */
#pragma once

#include <signal.h>

/* init takes the interpreter's command as its arguments, and the stream on this descriptor. */
#define INIT_STREAM_FD 3
/* Before the command: it is no worker, but any program, with a stdin and exact bytes as output. */
#define INIT_PLAIN "--plain"

/* Signals from the launcher, at the disk limit. */
#define INIT_STOP_WRITES SIGUSR1
#define INIT_ALLOW_WRITES SIGUSR2
