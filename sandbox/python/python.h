/* Finds the user's Python, and the paths that it needs to run. */
#pragma once

#include "common/error.h"
#include "common/strlist.h"

struct python {
    char *executable;
    struct strlist paths; /* the executable, sys.prefix, and then the rest */
    char *bytecode;       /* see bytecode.h; or NULL */
};

/*
 * Takes `wanted` (a path, or a name on PATH) or, if it is NULL, the first Python that will do: the
 * active environment's, then those on PATH. Any will do if it is to be `plain`; else it has to have
 * IPython. This may run them, and wait.
 */
int python_find(struct python *python, const char *wanted, bool plain, struct error *error);
void python_free(struct python *python);

/* The venv or conda environment that pip has put this program into, or NULL. The caller frees it.
 */
char *python_find_own_environment(void);
/* Adds the prefixes of the active environments, and then that one. */
void python_list_environments(struct strlist *prefixes);
