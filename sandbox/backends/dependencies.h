/* What back ends need of the host: programs, and folders of the cache that are filled once. */
#pragma once

#include "sandbox/policy/spec.h"

/*
 * Finds it on PATH and, unless `spec` is NULL, has the sandbox see it. `package` is Debian's. The
 * caller frees the path.
 */
char *dependencies_find_program(struct spec *spec, const char *name, const char *package,
                                struct error *error);
/* Runs a program of PATH on the host. If `output` is NULL, it prints where this process does. */
int dependencies_run(const char *const *argv, struct buffer *output, struct error *error);
/* The real path of a folder, whether or not it is there. The caller frees it. */
char *dependencies_locate(const char *name, struct error *error);
/* Has a draft filled, which then takes that folder's place. One process does so at a time. */
int dependencies_fill(const char *name, bool anew,
                      int (*fill)(const char *folder, const void *context, struct error *error),
                      const void *context, struct error *error);
/* Makes what `redoubt prepare` has left for the spec's back end its `runtime`. */
int dependencies_use_prepared(struct spec *spec, const char *name, struct error *error);
