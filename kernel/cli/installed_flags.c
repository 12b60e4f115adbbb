#include "kernel/cli/installed_flags.h"

#include "common/os/path.h"
#include "common/os/program.h"

#include <jansson.h>
#include <unistd.h>

#define FOLDER "kernels/redoubt"
/* An argv has the program and `kernel` before the flags, and -f with its file after them. */
#define OTHER_WORDS 2

char *installed_flags_find_folder(void)
{
    AUTO_FREE char *program = program_find(PROGRAM_NAME);
    AUTO_FREE char *bin = path_parent(program);
    AUTO_FREE char *prefix = path_parent(bin);
    return alloc_format("%s/share/jupyter/" FOLDER, prefix);
}

/* Returns 1 if it has added them. */
static int read_file(const char *path, bool must_be_own, struct strlist *flags, struct error *error)
{
    if (access(path, F_OK) < 0)
        return 0;
    json_error_t fault;
    json_auto_t *spec = json_load_file(path, 0, &fault);
    if (!spec)
        return error_set(error, "cannot read the installed policy in %s: %s", path, fault.text);
    const json_t *argv = json_object_get(spec, "argv");
    const char *named = json_string_value(json_array_get(argv, 0));
    AUTO_FREE char *program = program_find(PROGRAM_NAME);
    if (must_be_own && (!named || strcmp(named, program) != 0))
        return 0;
    for (size_t i = OTHER_WORDS; i + OTHER_WORDS < json_array_size(argv); i++) {
        const char *word = json_string_value(json_array_get(argv, i));
        if (word && strcmp(word, INSTALLED_FLAGS_OPTION) != 0)
            strlist_add(flags, word);
    }
    return 1;
}

int installed_flags_read(struct strlist *flags, struct error *error)
{
    AUTO_FREE char *folder = installed_flags_find_folder();
    AUTO_FREE char *beside = path_join(folder, INSTALLED_FLAGS_FILE);
    AUTO_FREE char *data = path_jupyter_data();
    AUTO_FREE char *users = alloc_format("%s/" FOLDER "/kernel.json", data ? data : "");
    int result = read_file(beside, false, flags, error);
    return result == 0 && data ? read_file(users, true, flags, error) : result;
}
