/* The table of back ends. sandbox/policy/backend.h says what one is. */
#pragma once

#include "sandbox/policy/backend.h"

/* A policy and a spec have the index, and the first is the native one. It ends in NULL. */
extern const struct backend *const BACKENDS[];
extern const struct backend BACKEND_PODMAN, BACKEND_GVISOR, BACKEND_MICROVM, BACKEND_WASM,
    BACKEND_LANDLOCK;
