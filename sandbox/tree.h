/* Folder trees that a sandbox wrote: of any depth and mode, and with links that lead anywhere. */
#pragma once

/* Removes as much of `name`, in the folder `at`, as it can. It follows no link. */
void tree_remove(int at, const char *name);
