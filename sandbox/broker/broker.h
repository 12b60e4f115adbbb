/*
 * The broker stands in for namespaces. It is init's parent, and a seccomp filter brings it each
 * system call of the sandbox that takes a path, a pid or an address. It carries the call out on the
 * sandbox's own view of files, processes and ports, and hands back the result or the descriptor.
 *
 * Landlock lies beneath: the sandbox itself may only run programs, and the broker may only read
 * what the view shows, and write the session's own folders.
 */
#pragma once

#include "common/fields.h"
#include "sandbox/policy/spec.h"

/* The launcher's sockets to it. */
enum broker_channel {
    BROKER_TABLES, /* a frame with each new table, and back a byte, or the text of an error */
    BROKER_DNS,
    BROKER_LOOPBACK,
    BROKER_CHANNEL_COUNT,
};

struct broker_options {
    const struct spec *spec;
    struct strlist table; /* see view.h */
    int channels[BROKER_CHANNEL_COUNT];
    uint16_t proxy_port;
    bool counts_processes;
};

extern const struct field BROKER_TABLE_FIELDS[];

/*
 * Makes this process the broker, which does not return. Its child does, confined, to become init.
 * `for_init` are the two descriptors that only that one keeps.
 */
int broker_start(const struct broker_options *options, const int for_init[2], struct error *error);
