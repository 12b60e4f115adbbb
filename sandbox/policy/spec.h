/* A policy made concrete: all that a back end needs to start one sandbox. */
#pragma once

#include "sandbox/policy/policy.h"
#include "sandbox/python/python.h"

#define SPEC_HOST_NAME "redoubt"
/* Where a sandbox finds the caches and packages that last between the sessions of one folder. */
#define SPEC_KEPT "/var/lib/redoubt"
#define SPEC_SAVED "/run/redoubt/saved"
/* Where it keeps the contents that open files had at each checkpoint. */
#define SPEC_VERSIONS "/run/redoubt/versions"
/* Where the private folders are if the real ones lie in the project, or the home just above it. */
#define SPEC_SPARE_HOME "/run/redoubt/home"
#define SPEC_SPARE_TMP "/run/redoubt/tmp"

/* Paths are absolute. They are bytes, not text, which is why a spec does not travel as JSON. */
struct spec {
    struct strlist command; /* init's arguments */
    struct strlist env;
    struct strlist exposed;              /* read-only, besides the system's programs */
    struct strlist mounts, hosts, ports; /* as in the policy */
    struct strlist hidden;               /* even where they lie within something that is visible */
    char *folder;                        /* the working folder */
    char *project;                       /* it, or a folder above it: what cells see */
    char *home;                          /* the user's */
    char *own_home;                      /* what cells take for it */
    char *user;
    char *link;               /* a further path to the working folder, or "" */
    char *bytecode;           /* as struct python has it, or "" */
    char *session_dir;        /* see state_dir.h */
    char *folder_state;       /* the state that belongs to the working folder */
    char *saved;              /* the folder of saved values, or "" */
    uint64_t save;            /* what of that is outside the disk limit */
    char *project_state;      /* the state that belongs to the project */
    char *layer;              /* takes the writes to the project, where that is an overlay */
    char *held;               /* the layer that they pass to unless they are published, or "" */
    uint64_t shares;          /* that is the one of all the project's sessions */
    uint64_t backend, traits; /* its index in the table, and see backend.h */
    char *runtime;            /* a folder for the back end, or "" */
    struct strlist notes;     /* from its `configure` to its `list_command` */
    struct strlist devices;   /* that its runtime needs, and those of --gpu */
    uint64_t gpu;
    uint64_t limits[LIMIT_COUNT]; /* with the runtime's share */
    uint64_t asked[LIMIT_COUNT];  /* without; only those of memory, pids and file size travel */
    uint64_t limits_mode, files, active_output;
    uint64_t width; /* the size for thread pools, or 0 for the machine's */
    uint64_t umask;
    uint64_t forks;     /* the interpreter may have forks, whose memory is outside the limit */
    uint64_t since;     /* the date at which the session began */
    uint64_t restarted; /* the session has had a sandbox before */
    uint64_t once;      /* a plain command: it leaves no caches, and has the time limit in all */
    uint64_t is_warm;   /* it waits in a pool */
    uint64_t
        forked;     /* for a fork, the date at which its line left a session that is none; else 0 */
    char *imported; /* a file store that it starts from, or "" */
    char *template; /* a dump that its Python starts from, or ""; see pool/template.h */
    uint64_t apart; /* its caches and packages are its own, and end with it */
};

struct layer_owner {
    const char *session; /* each may be NULL */
    const char *kernel;  /* what stays the same across a restart */
    const char *notebook;
    bool is_pool; /* it gets a new one, for whoever comes */
};

/* What the program that owns a sandbox adds to the policy. */
struct spec_extras {
    const char *folder; /* the working folder */
    bool once, apart;
    bool may_be_pooled;
    bool is_warm;  /* Python is to start, and then wait for its launch request; see pool/warm.h */
    bool has_seed; /* for Python's hashes; else one is drawn */
    uint32_t seed;
    struct strlist arguments; /* for the worker; with `once`, the whole command */
    struct strlist env;
    struct strlist hidden;
    const char *saved; /* or NULL */
    struct layer_owner owner;
    uint64_t forked;
    const char *imported, *template, *link; /* or NULL */
    /* If not NULL, where the session's folder lies whenever it has no sandbox and `*is_paused`. */
    const char *paused_at;
    const bool *is_paused;
};

/* `python` may be all zeroes with `once`. The paths of the store are left for the caller. */
int spec_build(struct spec *spec, const struct policy *policy, const struct python *python,
               const struct spec_extras *extras, struct error *error);
/* Takes over what a warm sandbox learns only at its hand-over. */
void spec_adopt(struct spec *spec, const struct spec *clients);
bool spec_has_overlay(const struct spec *spec);
/* Whether the held changes are a layer of the overlay. Linux refuses one that lies within another.
 */
bool spec_lays_held(const struct spec *spec);
/* Where the host has the sandbox's home. The caller frees it. */
char *spec_find_stored_home(const struct spec *spec);
/* Whether that outlasts the session. */
bool spec_keeps_home(const struct spec *spec);
/* Whether a write that is neither to the project, nor to the home or /tmp, is to fail. */
bool spec_refuses_stray_writes(const struct spec *spec);
/* Adds the real places in which the sandbox's writes take effect at once. */
void spec_list_writable(const struct spec *spec, struct strlist *places);
void spec_free(struct spec *spec);

/* As a frame's payload. */
void spec_encode(const struct spec *spec, struct buffer *payload);
bool spec_decode(struct spec *spec, struct slice payload);
