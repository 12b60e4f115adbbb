/*
 * A template: a Python that has started and imported what --preload names, but has run no code of
 * the user's. It writes a dump and ends. Each sandbox that has that dump is built as any other, and
 * its Python goes on from there. worker/site/redoubt_template.py is that side.
 */
#pragma once

#include "common/os/loop.h"
#include "sandbox/policy/spec.h"

struct template;

/* Takes over the spec, whose session folder is not yet open. `made` follows from the loop. */
struct template *template_new(struct loop *loop, struct spec *spec, loop_callback *made,
                              void *context);
/* The dump's path, or NULL: then each Python has to start, with the same result. */
const char *template_dump(const struct template *self);
/* Why a module could not be preloaded, or NULL. */
const char *template_failure(const struct template *self);
/* Sandboxes that have started from it go on. It accepts NULL. */
void template_free(struct template *self);
/* For a plain command's spec: lets its Python observe imports, and write or load a dump. */
void template_equip(struct spec *spec);
