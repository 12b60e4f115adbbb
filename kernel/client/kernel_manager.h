/* A Redoubt kernel as its client sees it: one that is started for the purpose, or a live one. */
#pragma once

#include "kernel/client/client.h"
#include "sandbox/policy/policy.h"

struct kernel_manager;

/*
 * Starts `redoubt kernel` in the current folder, with the profile of `policy` and the NAME=VALUE
 * `flags` that it was made from. Its journal is deleted at its end, unless it has a --session. If
 * it fails to start, the cause of `lost` is what it has logged. `origin` is --resume, --fork=ID or
 * NULL.
 */
struct kernel_manager *kernel_manager_launch(struct loop *loop, const struct policy *policy,
                                             const struct strlist *flags, const char *origin,
                                             const struct client_events *events, void *context,
                                             struct error *error);
/*
 * `file` is a path, or a name in Jupyter's runtime folder. Another kind of kernel is `lost` in
 * place of being `ready`.
 */
struct kernel_manager *kernel_manager_attach(struct loop *loop, const char *file,
                                             const struct client_events *events, void *context,
                                             struct error *error);
struct client *kernel_manager_client(const struct kernel_manager *self);
/*
 * After `lost`: starts it again if it was started here and then killed, so that it goes on from its
 * journal. The events then begin anew. If it returns false, the manager can only be freed.
 */
bool kernel_manager_revive(struct kernel_manager *self);
/* After `lost`: waits for the end of one that it has started. Returns whether that was killed. */
bool kernel_manager_stop(struct kernel_manager *self);
/* Starts one that has ended by a pause. The events then begin anew. */
int kernel_manager_resume(struct kernel_manager *self, struct error *error);
/* The connection file of one that it has started. */
const char *kernel_manager_file(const struct kernel_manager *self);
/* Tells one that it has started to end, so that several can do so at the same time. */
void kernel_manager_end(struct kernel_manager *self);
/* The same, and waits for that: up to 2 s if a cell is deaf. It accepts NULL. */
void kernel_manager_free(struct kernel_manager *self);

/* Adds the connection files in Jupyter's runtime folder, the newest first. */
void kernel_manager_list_files(struct strlist *files);
