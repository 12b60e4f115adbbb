/* The code that VS Code's Jupyter extension runs for itself, outside the history. */
#pragma once

#include "common/buffer.h"

/* Both take it as a JSON string. */

/* Whether it only asks about the namespace, as completion and the views of variables do. */
bool vscode_is_introspection(struct slice code);
/* The path of the notebook, if the code sets that; else NULL. The caller frees it. */
char *vscode_find_notebook(struct slice code);
