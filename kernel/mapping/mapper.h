/*
 * Runs snippets for Session.map, each as the one cell of a session of its own.
 *
 * Its client speaks frames, whose request id is the snippet's number. It sends the code, as a JSON
 * string, when that is to start. It gets JSON arrays: a type of IOPub message and its content, and
 * last "reply" with an execute_reply's content and Redoubt's metadata, or "failure" with the cause.
 */
#pragma once

#include "common/os/loop.h"
#include "sandbox/policy/policy.h"

/* Takes over the socket, and serves until the client closes it or a signal comes. */
int mapper_run(struct loop *loop, int socket, const struct policy *policy, bool with_template,
               struct error *error);
