/* What init and those who start it agree on. */
#pragma once

#include <limits.h>
#include <signal.h>

/* init takes the interpreter's command as its arguments, and the stream on this descriptor. */
#define INIT_STREAM_FD 3
/* In place of a command: it only outwaits its one child, a back end's runtime. */
#define INIT_REAPER "--reaper"
/* In place of a command: it is the first process of a virtual machine; see guest.h. */
#define INIT_GUEST "--guest"
/* Before all else: it loads that seccomp filter. */
#define INIT_FILTER "--filter"
#define INIT_FILTER_FILE "/.redoubt/filter"
/* Or: its parent is a broker, which takes a kill of that pid for one of -1. Linux itself refuses
 * it. */
#define INIT_BROKERED "--brokered"
#define INIT_ALL_OF_BROKER INT_MIN
/* Next: it runs within such a runtime, and sends a FRAME_BOOTED as soon as it does. */
#define INIT_NESTED "--nested"
/* Before the command: it is no worker, but any program, with a stdin and exact bytes as output. */
#define INIT_PLAIN "--plain"
/* The same, but it also has the descriptors for requests and records; see pool/warm.h. */
#define INIT_PLAIN_AND_WARM "--plain-and-warm"
/* Before that: it has all of a worker's descriptors and its library, to write or load a dump. */
#define INIT_WITH_DUMPS "--with-dumps"

/* What init preloads into a worker, which takes it out of its environment again. */
#define INIT_PRELOAD "/.redoubt/worker/preload.so"
/* In a fork of a session, the memory that its first worker starts from; see worker/preload/dump.h.
 */
#define INIT_DUMP "/run/redoubt/dump"
/* An ancestor's dump, which has the pages that have not changed since. */
#define INIT_DUMP_BASE INIT_DUMP "-base"

/*
 * These forks of the interpreter outlive it: checkpoints, and background savers that save
 * values. worker/runtime/forking.py has the same name.
 */
#define INIT_FORK_NAME "redoubt-copy"
#define INIT_WAKE_FORK SIGURG

/* Signals from the launcher, at the disk limit. */
#define INIT_STOP_WRITES SIGUSR1
#define INIT_ALLOW_WRITES SIGUSR2

/* Those that can be hit come in the order in which one is named when several were. */
enum limit {
    LIMIT_TIMEOUT,
    LIMIT_MEMORY,
    LIMIT_DISK,
    LIMIT_FILE_SIZE,
    LIMIT_PIDS,
    LIMIT_OUTPUT,
    LIMIT_CPUS, /* in thousandths */
    LIMIT_IO,
    LIMIT_COUNT,
};

/* Sets of limits are masks of these. */
#define LIMIT_BIT(limit) (1U << (limit))
