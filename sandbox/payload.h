/* The files that are built into the program, so that it is one file and cells cannot alter them. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

/* Where a sandbox finds init and the worker. */
#define PAYLOAD_FOLDER "/.redoubt"
#define PAYLOAD_INIT PAYLOAD_FOLDER "/init"
#define PAYLOAD_WORKER PAYLOAD_FOLDER "/worker"

/* Writes init and the worker there. */
int payload_unpack(struct error *error);
/* The text of probe.py. */
struct slice payload_probe(void);
