#include "sandbox/workspace/html_files.h"

#include "sandbox/layers/datafiles.h"

#include <sys/mman.h>
#include <sys/stat.h>

bool html_files_admit(const struct spec *spec, const char *path, struct source *source)
{
    enum markup_type type;
    struct stat status;
    if (spec->active_output != ACTIVE_OUTPUT_ISOLATE || !datafiles_is_page(path, &type))
        return true;
    if (fstat(source->file, &status) < 0 || (size_t)status.st_size > MARKUP_MAX_SIZE)
        return false;
    AUTO_BUFFER text = {0};
    while (buffer_size(&text) <= MARKUP_MAX_SIZE && buffer_read(&text, source->file, MIB) > 0)
        continue;
    if (!markup_is_static_file(type, buffer_slice(&text), &spec->hosts))
        return false;
    source_close(source);
    *source = (struct source){memfd_create("page", MFD_CLOEXEC), -1, -1};
    return buffer_write(&text, source->file) == 0 &&
           futimens(source->file, (struct timespec[]){status.st_atim, status.st_mtim}) == 0;
}
