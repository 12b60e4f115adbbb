/* Looks at each fresh entry of a sandbox's layer, to tell the changes from what only seems one. */
#pragma once

#include "sandbox/layers/held.h"
#include "sandbox/policy/spec.h"

/* What has been found out about one change. */
struct sifted_change {
    struct change *change;
    bool is_closed;  /* by its writer, and not by a death */
    bool is_append;  /* it is the lower version with more after that */
    bool is_linked;  /* it is the very inode that is held */
    bool is_as_real; /* it is again what the real folder has */
};

struct sifted {
    struct sifted_change *items;
    size_t count;
};

/*
 * Settles the fresh entries that are no change, and lists the others. `spec` may be NULL. It adds
 * to `mapped` the files that are still open for writing, since those can change without any event.
 * The caller frees the items.
 */
struct sifted change_filter_list_changes(struct scan *scan, const struct spec *spec,
                                         struct strlist *mapped);
