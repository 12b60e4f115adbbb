#include "sandbox/backends/guest_initramfs.h"

#include "common/os/path.h"
#include "sandbox/policy/backend.h"
#include "sandbox/python/embedded.h"

#include <sys/stat.h>

static void align(struct buffer *archive)
{
    buffer_append(archive, slice_head(SLICE("\0\0\0"), -buffer_size(archive) % 4));
}

/* In cpio's "newc" format. Linux itself supplies /dev/console. */
static void add(struct buffer *archive, const char *name, struct slice contents)
{
    enum { MODE = 1, LINKS = 4, SIZE = 6, NAME_SIZE = 11, FIELD_COUNT = 13 };
    const size_t fields[FIELD_COUNT] = {[MODE] = S_IFREG | 0500,
                                        [LINKS] = 1,
                                        [SIZE] = contents.size,
                                        [NAME_SIZE] = strlen(name) + 1};
    buffer_printf(archive, "070701");
    for (size_t i = 0; i < FIELD_COUNT; i++)
        buffer_printf(archive, "%08zx", fields[i]);
    buffer_append(archive, (struct slice){name, fields[NAME_SIZE]});
    align(archive);
    buffer_append(archive, contents);
    align(archive);
}

static int add_file(struct buffer *archive, const char *path, struct error *error)
{
    AUTO_BUFFER contents = {0};
    if (path_read(path, GUEST_INITRAMFS_MAX_SIZE, &contents, error) < 0)
        return -EIO;
    add(archive, strrchr(path, '/') + 1, buffer_slice(&contents));
    return 0;
}

int guest_initramfs_write(const char *path, const struct guest_config *config, struct error *error)
{
    AUTO_BUFFER archive = {0};
    AUTO_BUFFER encoded = {0};
    int result = add_file(&archive, EMBEDDED_INIT, error);
    for (size_t i = 0; result == 0 && i < config->modules.count; i++) {
        AUTO_FREE char *module = alloc_format(BACKEND_RUNTIME "/%s", config->modules.items[i]);
        result = add_file(&archive, module, error);
    }
    fields_encode(GUEST_CONFIG_FIELDS, config, &encoded);
    add(&archive, GUEST_CONFIG_FILE, buffer_slice(&encoded));
    add(&archive, "TRAILER!!!", SLICE(""));
    return result < 0 ? result : path_write(path, 0600, buffer_slice(&archive), error);
}
