#include "sandbox/backends/backends.h"

static const struct backend NATIVE = {
    .name = "native", .traits = BACKEND_FORKS | BACKEND_REACHES_HOSTS | BACKEND_HAS_DEVICES};

const struct backend *const BACKENDS[] = {
    &NATIVE, &BACKEND_PODMAN, &BACKEND_GVISOR, &BACKEND_MICROVM, &BACKEND_WASM, &BACKEND_LANDLOCK,
    NULL,
};
