#include "sandbox/python/bytecode.h"

#include "common/embed.h"
#include "sandbox/python/cache.h"
#include "sandbox/python/embedded.h"
#include "sandbox/python/script.h"

#include <unistd.h>

EMBED(compile, "sandbox/python/compile.py")

char *bytecode_prepare(const char *executable, bool plain)
{
    char *entry = python_cache_locate(executable, plain ? "site" : "worker");
    if (!entry || access(entry, F_OK) == 0)
        return entry;
    AUTO_BUFFER sources = {0};
    AUTO_BUFFER compiled = {0};
    embedded_append_sources(plain, &sources);
    script_run(executable, embedded_compile(), buffer_slice(&sources), &compiled, ERROR_IGNORED);
    python_cache_write(entry, buffer_slice(&compiled), &(struct strlist){0}, 0);
    return entry;
}
