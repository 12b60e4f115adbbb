/*
 * The launcher: the process that builds one native sandbox, serves it and cleans up after it.
 *
 * It is a program run anew, for two reasons. The kernel's memory, with its HMAC key, must not
 * be what a sandbox is forked from. And it outlives a kernel that is killed, so nothing is left
 * behind.
 */
#pragma once

#include "sandbox/init/init.h"

/* The first argument that makes `redoubt` a launcher. The second leads to the program, for a
 * launcher that has to start itself again. */
#define LAUNCHER_COMMAND "--launcher"
#define LAUNCHER_CONTROL_FD INIT_STREAM_FD
#define LAUNCHER_STREAM_FD (INIT_STREAM_FD + 1)

/* Frames on the control socket. When the kernel closes it, the launcher also removes the session
 * folder. */
enum launcher_frame {
    /* From the kernel. */
    LAUNCHER_START = 1, /* the spec */
    LAUNCHER_ADOPT,     /* the spec of one who takes it from a pool; it counts as a STEP_REFRESH */
    LAUNCHER_BEGUN,     /* a back end that starts slowly has sent its first frame */
    LAUNCHER_FORKS,     /* the pids of those that the kernel has ordered, as words */
    LAUNCHER_HITS,      /* the request id of a FRAME_HITS */
    LAUNCHER_STEP,      /* the request id is an enum sandbox_step, and the payload its options */
    LAUNCHER_END,       /* the request id is a mask of the below; the same payload */
    /* From the launcher. */
    LAUNCHER_WARNING,    /* text: a protection is weaker than asked for */
    LAUNCHER_PORTS,      /* text: where the published ports are */
    LAUNCHER_FAILURE,    /* text: why the sandbox is about to end */
    LAUNCHER_STEP_TAKEN, /* the status report since the last */
    LAUNCHER_OVER,       /* the same, once no process is left and the files are settled */
};

enum {
    LAUNCHER_PUBLISH = 1,
    LAUNCHER_TIDY = 2, /* remove the session folder */
};

/* `argv` is the program's. Returns the exit status. */
int launcher_main(char **argv);
