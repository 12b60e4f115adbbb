/* The steps that turn a new process into a sandbox's init. */
#pragma once

#include "sandbox/identity.h"
#include "sandbox/view.h"

struct confinement {
    const struct spec *spec;
    struct view *view;
    struct identity identity;
    bool count_processes; /* by an rlimit, in place of a cgroup */
    int stream;
    /*
     * A socket to the launcher, which sends one byte once the ids are mapped and one once the
     * limits hold. It gets back the handles, and the end of the socket when init runs; in place of
     * either, the text of an error.
     */
    int launcher;
};

/* Starts a process in new namespaces that runs the steps. Returns its pid or a negative errno. */
pid_t confine_start(struct confinement *confinement, struct error *error);
