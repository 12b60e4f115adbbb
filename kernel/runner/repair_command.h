/* The process of a repair command, on the host. */
#pragma once

#include "kernel/client/blocking_client.h"

#define REPAIR_COMMAND_MAX_ANSWER (16 * MIB)

/*
 * Runs `command` through the shell with `request` on its stdin, and collects its stdout. If it
 * passes `limit` or prints too much, or the client gets a signal, its process group is killed.
 */
int repair_command_ask(struct blocking_client *client, const char *command, usec_t limit,
                       struct buffer *request, struct buffer *answer, struct error *error);
