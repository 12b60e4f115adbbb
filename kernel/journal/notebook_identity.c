#include "kernel/journal/notebook_identity.h"

#include "common/os/path.h"

#include <fcntl.h>

#define PATH_NOTE "notebook"
#define FILE_NOTE "notebook-file"

/* Jupyter may give the path from its own root, and starts a kernel beside its notebook. */
static char *identify_notebook(const char *notebook)
{
    return path_identify(*notebook == '/' ? notebook : basename(notebook));
}

static bool lies_beside(const char *ids, const char *notebook)
{
    AUTO_FREE char *folder = *notebook == '/' ? path_parent(notebook) : alloc_string(".");
    AUTO_STRLIST names = path_list(AT_FDCWD, folder);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = path_join(folder, names.items[i]);
        AUTO_FREE char *its = strstr(names.items[i], ".ipynb") ? path_identify(path) : NULL;
        if (its && !strcmp(its, ids))
            return true;
    }
    return false;
}

int notebook_identity_write(const char *folder, const char *notebook, struct error *error)
{
    AUTO_FREE char *path_note = path_join(folder, PATH_NOTE);
    AUTO_FREE char *file_note = path_join(folder, FILE_NOTE);
    AUTO_FREE char *noted = path_read_setting(AT_FDCWD, file_note);
    AUTO_FREE char *ids = identify_notebook(notebook);
    /* After a rename, a kernel keeps the old path, where there may be another notebook by now. */
    if (*ids && !(*noted && lies_beside(noted, notebook)) &&
        path_write(file_note, 0600, slice_of(ids), error) < 0)
        return -1;
    return path_write(path_note, 0600, slice_of(notebook), error);
}

void notebook_identity_renew(const char *folder)
{
    AUTO_FREE char *path_note = path_join(folder, PATH_NOTE);
    AUTO_FREE char *notebook = path_read_setting(AT_FDCWD, path_note);
    if (*notebook)
        notebook_identity_write(folder, notebook, ERROR_IGNORED);
}

static bool is_untitled(const char *notebook)
{
    struct slice name = slice_of(basename(notebook));
    return slice_skip(&name, "Untitled") && slice_equals(slice_trim(name, "-0123456789"), ".ipynb");
}

bool notebook_identity_names(int folder, const char *notebook)
{
    AUTO_FREE char *path = path_read_setting(folder, PATH_NOTE);
    AUTO_FREE char *noted = path_read_setting(folder, FILE_NOTE);
    AUTO_FREE char *ids = identify_notebook(notebook);
    if (!*noted || !*ids)
        return !strcmp(path, notebook);
    /* Git and some editors put a new file in its place. But each new notebook is an Untitled. */
    return !strcmp(noted, ids) ||
           (!strcmp(path, notebook) && !is_untitled(notebook) && !lies_beside(noted, notebook));
}
