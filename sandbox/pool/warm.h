/*
 * A warm sandbox, and its way from a pool to the one who takes it.
 *
 * Its Python has started, said so with an empty FRAME_READY, and waits. The client has the launcher
 * refresh it, and then sends the launch request: a FRAME_REQUEST whose two parts are the variables
 * that the warm one lacks and the real command, each word ending in a NUL. Python answers with
 * another empty FRAME_READY, or ends if its packages have changed. worker/site/redoubt_launch.py is
 * that side.
 */
#pragma once

#include "common/digest.h"
#include "sandbox/launcher/launcher_handle.h"
#include "sandbox/state/session_dir.h"

struct warm {
    struct launcher_handle handle;
    struct session_dir session_dir;
    uint32_t seed;
    struct strlist preload; /* the pool's, once it has been received */
};

#define WARM_NONE ((struct warm){LAUNCHER_HANDLE_NONE, SESSION_DIR_NONE, 0, {0}})

/* What a client sends to a pool. */
struct warm_wish {
    struct digest pool_key;
    uint32_t has_seed, seed;
};

/* The spec of a warm sandbox for that purpose, without what differs from one use to the next. */
int warm_build_spec(struct spec *spec, const struct policy *policy, const struct python *python,
                    const struct spec_extras *purpose, uint32_t seed, struct error *error);
/* The same for two if either can serve the other's purpose. `model` is built with the seed 0. */
struct digest warm_find_pool_key(const struct spec *model, const char *folder_state);
void warm_append_launch_request(const struct spec *model, const struct spec *real,
                                struct buffer *payload);

/* On success, it is only left to the caller to let go of it. */
bool warm_send(int socket, const struct warm *warm, const struct strlist *preload);
bool warm_receive(int socket, struct warm *warm);
