#include "sandbox/python/embedded.h"

#include "common/embed.h"
#include "common/frame.h"
#include "common/os/path.h"
#include "sandbox/init/init.h"

/* The Makefile writes a EMBEDDED_FILE line for init and for each file of the worker. */
#define EMBEDDED_FILE(symbol, name, source) EMBED(symbol, source)
#include "embedded_files.h"
#undef EMBEDDED_FILE

static const struct {
    const char *path;
    struct slice (*contents)(void);
} FILES[] = {
#define EMBEDDED_FILE(symbol, name, source) {EMBEDDED_FOLDER "/" name, embedded_##symbol},
#include "embedded_files.h"
#undef EMBEDDED_FILE
};

static bool is_needed(const char *path, bool plain, bool with_adapter)
{
    if (path_within(path, EMBEDDED_ADAPTER))
        return with_adapter;
    return !plain || !strcmp(path, EMBEDDED_INIT) || !strcmp(path, EMBEDDED_OVERLAY) ||
           !strcmp(path, INIT_PRELOAD) || path_within(path, EMBEDDED_SITE);
}

static int write_file(const char *root, struct slice name, struct slice contents,
                      struct error *error)
{
    AUTO_FREE char *path = alloc_format("%s%.*s", root, SLICE_ARGS(name));
    if (path_write(path, 0555, contents, error) == 0)
        return 0;
    AUTO_FREE char *folder = path_parent(path);
    if (path_make_folders(folder, 0755, error) < 0 || path_write(path, 0555, contents, error) < 0)
        return error_wrap(error, "cannot unpack the worker");
    return 0;
}

int embedded_unpack(const char *root, bool plain, bool with_adapter, struct slice bytecode,
                    struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(FILES); i++)
        if (is_needed(FILES[i].path, plain, with_adapter) &&
            write_file(root, slice_of(FILES[i].path), FILES[i].contents(), error) < 0)
            return -EIO;
    for (struct slice name, contents;
         frame_take_part(&bytecode, &name) && frame_take_part(&bytecode, &contents);)
        if (write_file(root, name, contents, error) < 0)
            return -EIO;
    return 0;
}

void embedded_append_sources(bool plain, struct buffer *out)
{
    for (size_t i = 0; i < COUNT_OF(FILES); i++) {
        if (!is_needed(FILES[i].path, plain, false) || !strcmp(FILES[i].path, EMBEDDED_INIT) ||
            !strcmp(FILES[i].path, INIT_PRELOAD) || !strcmp(FILES[i].path, EMBEDDED_OVERLAY))
            continue;
        frame_append_part(out, slice_of(FILES[i].path));
        frame_append_part(out, FILES[i].contents());
    }
}
