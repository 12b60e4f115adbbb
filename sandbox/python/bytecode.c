#include "sandbox/python/bytecode.h"

#include "common/embed.h"
#include "sandbox/python/cache.h"
#include "sandbox/python/embedded.h"
#include "sandbox/python/script.h"

#include <unistd.h>

EMBED(compile, "sandbox/python/compile.py")

char *bytecode_prepare(const char *executable, bool plain)
{
    char *memo = memo_locate(executable, plain ? "site" : "worker");
    if (!memo || access(memo, F_OK) == 0)
        return memo;
    AUTO_BUFFER struct buffer sources = {0};
    AUTO_BUFFER struct buffer compiled = {0};
    struct error ignored;
    payload_append_sources(plain, &sources);
    script_run(executable, embedded_compile(), buffer_slice(&sources), &compiled, &ignored);
    memo_keep(memo, buffer_slice(&compiled), &(struct strlist){0}, 0);
    return memo;
}
