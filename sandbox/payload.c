#include "sandbox/payload.h"

#include "common/embed.h"
#include "common/path.h"

#include <libgen.h>

EMBED(probe, "sandbox/probe.py")

/* The Makefile writes a PAYLOAD_FILE line for init and for each file of the worker. */
#define PAYLOAD_FILE(symbol, name, source) EMBED(symbol, source)
#include "payload_files.h"
#undef PAYLOAD_FILE

static const struct {
    const char *path;
    struct slice (*contents)(void);
} FILES[] = {
#define PAYLOAD_FILE(symbol, name, source) {PAYLOAD_FOLDER "/" name, embedded_##symbol},
#include "payload_files.h"
#undef PAYLOAD_FILE
};

int payload_unpack(struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(FILES); i++) {
        AUTO_FREE char *path = alloc_string(FILES[i].path);
        if (path_make_folders(dirname(path), 0755, error) < 0 ||
            path_write(FILES[i].path, 0555, FILES[i].contents(), error) < 0)
            return error_wrap(error, "cannot unpack the worker");
    }
    return 0;
}

struct slice payload_probe(void)
{
    return embedded_probe();
}
