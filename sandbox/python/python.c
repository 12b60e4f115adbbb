#include "sandbox/python/python.h"

#include "common/embed.h"
#include "common/os/path.h"
#include "common/os/program.h"
#include "common/units.h"
#include "sandbox/python/bytecode.h"
#include "sandbox/python/cache.h"
#include "sandbox/python/script.h"

#include <libgen.h>
#include <unistd.h>

EMBED(probe, "sandbox/python/probe.py")

static const char HOW_TO_GET_ONE[] =
    "Install IPython into a Python 3.10 or later (`python3 -m pip install ipython`, `conda install "
    "ipython` or `sudo apt install python3-ipython`), or name one that has it with --python PATH.";

/* Splits what the probe has printed into its two lists. */
static void split(struct buffer *output, struct strlist *fields, struct strlist *watched)
{
    const char *text = buffer_string(output);
    struct strlist *list = fields;
    for (size_t at = 0; at < buffer_size(output); at += strlen(text + at) + 1)
        if (at && !text[at])
            list = watched;
        else
            strlist_add(list, text + at);
}

/* A shim such as pyenv's chooses anew each time, so what it says is not kept. */
static bool is_itself(const char *executable, const struct strlist *fields)
{
    AUTO_FREE char *given = strchr(executable, '/') ? realpath(executable, NULL) : NULL;
    AUTO_FREE char *found = fields->count > 1 ? realpath(fields->items[1], NULL) : NULL;
    return given && found && !strcmp(given, found);
}

static int probe(const char *executable, struct strlist *fields, struct error *error)
{
    AUTO_BUFFER output = {0};
    AUTO_STRLIST watched = {0};
    AUTO_FREE char *entry = python_cache_locate(executable, "probe");
    uint64_t since = units_date();
    bool recalled = python_cache_read(entry, &output);
    if (!recalled && script_run(executable, embedded_probe(), SLICE(""), &output, error) < 0)
        return -ENOENT;
    split(&output, fields, &watched);
    if (!recalled && is_itself(executable, fields))
        python_cache_write(entry, buffer_slice(&output), &watched, since);
    return 0;
}

static int try_python(struct python *python, const char *executable, bool plain,
                      struct error *error)
{
    AUTO_STRLIST fields = {0};
    if (probe(executable, &fields, error) < 0)
        return -ENOENT;
    if (fields.count < 3 || fields.items[1][0] != '/')
        return error_set(error, "%s is not a working Python 3", executable);
    if (*fields.items[0] && !plain)
        return error_set(error, "%s %s", executable, fields.items[0]);
    *python = (struct python){.executable = alloc_string(fields.items[1]),
                              .bytecode = bytecode_prepare(fields.items[1], plain)};
    for (size_t i = 2; i < fields.count; i++)
        strlist_add(&python->paths, fields.items[i]);
    return 0;
}

static void add_candidate(struct strlist *candidates, const char *folder)
{
    static const char *const names[] = {"python3", "python"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        AUTO_FREE char *path = alloc_format("%s/%s", folder, names[i]);
        if (access(path, X_OK) == 0) {
            strlist_add(candidates, path);
            return;
        }
    }
}

char *python_find_own_environment(void)
{
    AUTO_FREE char *program = program_find(PROGRAM_NAME);
    char *bin = dirname(program);
    AUTO_FREE char *venv = alloc_format("%s/../pyvenv.cfg", bin);
    AUTO_FREE char *conda = alloc_format("%s/../conda-meta", bin);
    if (!strcmp(basename(bin), "bin") && (access(venv, F_OK) == 0 || access(conda, F_OK) == 0))
        return alloc_string(dirname(bin));
    return NULL;
}

void python_list_environments(struct strlist *prefixes)
{
    static const char *const variables[] = {"VIRTUAL_ENV", "CONDA_PREFIX"};
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *prefix = getenv(variables[i]);
        /* A relative one depends on the working folder, whose files are not trusted. */
        if (prefix && *prefix == '/')
            strlist_add(prefixes, prefix);
    }
    char *own = python_find_own_environment();
    if (own)
        strlist_adopt(prefixes, own);
}

static void list_candidates(struct strlist *candidates)
{
    AUTO_STRLIST prefixes = {0};
    python_list_environments(&prefixes);
    for (size_t i = 0; i < prefixes.count; i++) {
        AUTO_FREE char *bin = alloc_format("%s/bin", prefixes.items[i]);
        add_candidate(candidates, bin);
    }
    AUTO_STRLIST folders = {0};
    path_list_searched(&folders);
    for (size_t i = 0; i < folders.count; i++)
        add_candidate(candidates, folders.items[i]);
}

int python_find(struct python *python, const char *wanted, bool plain, struct error *error)
{
    if (wanted) {
        if (try_python(python, wanted, plain, error) == 0)
            return 0;
        error_wrap(error, "--python");
        return plain ? -ENOENT : error_advise(error, HOW_TO_GET_ONE);
    }
    AUTO_STRLIST candidates = {0};
    AUTO_BUFFER reasons = {0};
    list_candidates(&candidates);
    for (size_t i = 0; i < candidates.count; i++) {
        if (try_python(python, candidates.items[i], plain, error) == 0)
            return 0;
        buffer_printf(&reasons, "\n  %s", error->text);
    }
    if (plain)
        return error_set(
            error, "found no Python in the active environment or on PATH; name one with --python");
    error_set(error, "found no Python with IPython in the active environment or on PATH%.1200s",
              buffer_string(&reasons));
    return error_advise(error, HOW_TO_GET_ONE);
}

void python_free(struct python *python)
{
    alloc_free_at(&python->executable);
    alloc_free_at(&python->bytecode);
    strlist_free(&python->paths);
}
