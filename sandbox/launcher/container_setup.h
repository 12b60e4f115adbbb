/* The steps that turn a new process into a sandbox's init. */
#pragma once

#include "common/os/idmap.h"
#include "sandbox/launcher/broker_handle.h"

/* The bytes that the launcher sends; see below. Only its second can be the latter. */
#define SETUP_GO "."
#define SETUP_GO_AND_COUNT "#" /* processes, by an rlimit in place of a cgroup */

struct container_setup {
    const struct spec *spec;
    struct broker_handle *broker; /* NULL for a sandbox with namespaces */
    struct mount_plan *plan;
    struct idmap ids;
    int stream;
    /*
     * A socket to the launcher, which sends one byte once the ids are mapped and one, with the
     * entries of its cgroups, once the limits are ready. It gets back the handles, and the end of
     * the socket when init runs; in place of either, the text of an error.
     */
    int launcher;
    /* The process's own. */
    bool count_processes;
    int log; /* for a back end's runtime */
};

/* Starts a process in new namespaces, or a broker, that runs the steps. Returns its pid or a
 * negative errno. */
pid_t container_setup_start(struct container_setup *self, struct error *error);
