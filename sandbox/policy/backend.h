/*
 * A back end: what stands between the code and the host's kernel.
 *
 * `landlock` makes the native sandbox's files and network without namespaces; see broker/broker.h.
 * Each other runs within the native sandbox, and so has its files, limits, network and clean-up.
 * `wasm` gives init another command. The rest put a runtime between the native sandbox and init;
 * see backends/runtime_ns.h. Code elsewhere asks this table, never a name.
 */
#pragma once

#include "sandbox/policy/spec.h"

struct mount_plan;

/* Where a sandbox finds its spec's `runtime`. */
#define BACKEND_RUNTIME "/.redoubt/runtime"
/* The runtime's own, in memory. */
#define RUNTIME_NS_FOLDER "/.redoubt/runtime-ns"

enum backend_trait {
    BACKEND_FORKS = 1 << 0,         /* it can have checkpoints */
    BACKEND_REACHES_HOSTS = 1 << 1, /* --allow-host and --publish */
    BACKEND_TAKES_IMAGES = 1 << 2,  /* --image; it gets a layer on its runtime folder */
    BACKEND_STARTS_SLOWLY = 1 << 3, /* a one-shot run's clock starts with the first frame */
    BACKEND_MOUNTS = 1 << 4,       /* its runtime keeps the capabilities of the runtime namespace */
    BACKEND_GROWS_FILES = 1 << 5,  /* its runtime needs large files, and limits the code's */
    BACKEND_NEEDS_WRITES = 1 << 6, /* so at the disk limit it is ended, not kept from writing */
    BACKEND_TELLS_HITS = 1 << 7,   /* it keeps limits where the launcher cannot see: FRAME_HITS */
    BACKEND_HAS_CONSOLE = 1 << 8,  /* its runtime reads stdin, which so cannot be the stream */
    BACKEND_NEEDS_ADAPTER = 1 << 9, /* EMBEDDED_ADAPTER is unpacked for it */
    BACKEND_IS_NESTED = 1 << 10,    /* set for each that has a `list_command` */
    BACKEND_HAS_BROKER = 1 << 11,   /* in place of namespaces */
    BACKEND_HAS_DEVICES = 1 << 12,  /* --gpu */
};

struct backend {
    const char *name;
    unsigned traits;
    const char *const *defaults;   /* NAME=VALUE, between the profile and the config; or NULL */
    uint64_t own_memory, own_pids; /* what its runtime has on top of the limits */

    /* Each of these may be NULL. */
    /* For backend_check: refuses what the traits do not already rule out. */
    int (*check)(const struct policy *policy, struct error *error);
    /* For `redoubt prepare`: fills `folder`, which exists and is empty. */
    int (*prepare)(const char *folder, struct error *error);
    /* On the host, last in making a spec. With -ENOENT it says how to get a missing part. */
    int (*configure)(struct spec *spec, const struct policy *policy, struct error *error);
    /* In the runtime namespace: writes what the runtime needs, and adds its command, which has to
     * run `init`. */
    int (*list_command)(const struct spec *spec, const struct mount_plan *plan,
                        const struct strlist *init, struct strlist *command, struct error *error);
};

/* Whether its Python can write a dump and start from one; see worker/preload/dump.h. */
bool backend_has_dumps(const struct policy *policy);
/* Refuses what the policy's back end cannot honour. The error starts with the flag at fault. */
int backend_check(const struct policy *policy, struct error *error);
/* As python_find, but that of an image is not on the host. */
int backend_find_python(struct python *python, const struct policy *policy, bool plain,
                        struct error *error);
/* Makes room for the runtime in the limits, and equips the spec. */
int backend_configure(struct spec *spec, const struct policy *policy, struct error *error);
