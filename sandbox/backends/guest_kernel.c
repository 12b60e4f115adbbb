#include "sandbox/backends/guest_kernel.h"

#include "common/os/path.h"
#include "common/os/tree.h"
#include "sandbox/backends/dependencies.h"

#include <fcntl.h>
#include <glob.h>
#include <unistd.h>

#define META_PACKAGE "linux-image-amd64"
#define MAX_IMAGE_SIZE (256 * MIB)
#define STALE_REMEDY "Run `sudo apt-get update`, and try again."

/* From the x86 boot protocol. The payload ends in its unpacked size. */
#define SETUP_SECTORS_AT 0x1f1
#define PAYLOAD_PLACE_AT 0x248
#define SECTOR_SIZE 512
#define TRAILER_SIZE 4

/* Each comes after those it needs. One that a package lacks is built in, or no longer needed. */
static const char *const MODULES[] = {
    "virtio_ring", "virtio",       "virtio_mmio", "virtio_console", "netfs", "fscache",
    "9pnet",       "9pnet_virtio", "9p",
};

static const struct packing {
    const char *magic, *suffix, *program, *package;
} PACKINGS[] = {
    {"\3757zXZ", "xz", "xz", "xz-utils"},
    {"\x28\xb5\x2f\xfd", "zst", "zstd", "zstd"},
};

/* The first match of a pattern beneath a folder, whose own name is no pattern; or NULL. */
static char *find_file(const char *folder, const char *pattern)
{
    AUTO_BUFFER whole = {0};
    for (const char *each = folder; *each; each++)
        buffer_printf(&whole, "%s%c", *each == '/' ? "" : "\\", *each);
    buffer_printf(&whole, "/%s", pattern);
    glob_t matches = {0};
    glob(buffer_string(&whole), GLOB_BRACE, NULL, &matches);
    char *path = matches.gl_pathc ? alloc_string(matches.gl_pathv[0]) : NULL;
    globfree(&matches);
    return path;
}

static char *name_package(struct error *error)
{
    const char *const ask[] = {"apt-cache", "depends", META_PACKAGE, NULL};
    AUTO_BUFFER answer = {0};
    if (dependencies_run(ask, &answer, error) == 0) {
        const char *found = strstr(buffer_string(&answer), " linux-image-");
        if (found)
            return slice_copy((struct slice){found + 1, strcspn(found + 1, " \n")});
        error_set(error, "apt knows of none");
    }
    error_wrap(error, "cannot find the kernel of " META_PACKAGE);
    error_advise(error, "The guest is made from Debian's packages. " STALE_REMEDY);
    return NULL;
}

static int fetch_package(const char *scratch, struct error *error)
{
    AUTO_FREE char *package = name_package(error);
    if (!package || path_make_folders(scratch, 0755, error) < 0)
        return -EIO;
    const char *const download[] = {"env", "-C", scratch, "apt-get", "download", package, NULL};
    AUTO_FREE char *file =
        dependencies_run(download, NULL, error) < 0 ? NULL : find_file(scratch, "*.deb");
    if (!file) {
        error_set(error, "apt-get cannot download %s", package);
        return error_advise(error, STALE_REMEDY);
    }
    return dependencies_run((const char *const[]){"dpkg-deb", "-x", file, scratch, NULL}, NULL,
                            error);
}

/* Writes `bytes` to `path`, unpacked if they are packed. */
static int write_unpacked(const char *path, struct slice bytes, struct error *error)
{
    for (const struct packing *each = PACKINGS; each < PACKINGS + COUNT_OF(PACKINGS); each++) {
        if (!slice_equals(slice_head(bytes, strlen(each->magic)), each->magic))
            continue;
        AUTO_FREE char *program =
            dependencies_find_program(NULL, each->program, each->package, error);
        AUTO_FREE char *packed = alloc_format("%s.%s", path, each->suffix);
        if (!program || path_write(packed, 0644, bytes, error) < 0)
            return -EIO;
        int result = dependencies_run((const char *const[]){each->program, "-dq", packed, NULL},
                                      NULL, error);
        unlink(packed);
        return result;
    }
    if (!slice_equals(slice_head(bytes, 4), "\177ELF"))
        return error_set(error, "%s is packed with neither xz nor zstd", strrchr(path, '/') + 1);
    return path_write(path, 0644, bytes, error);
}

static bool find_payload(struct slice image, struct slice *payload)
{
    struct slice rest = image;
    struct slice skipped;
    uint32_t offset;
    uint32_t size;
    if (!slice_take(&rest, PAYLOAD_PLACE_AT, &skipped) || !slice_take_u32(&rest, &offset) ||
        !slice_take_u32(&rest, &size) || size < TRAILER_SIZE)
        return false;
    size_t sectors = (size_t)(unsigned char)image.data[SETUP_SECTORS_AT] + 1;
    return slice_take(&image, sectors * SECTOR_SIZE + offset, &skipped) &&
           slice_take(&image, size - TRAILER_SIZE, payload);
}

/* Unpacked, since the host does that many times faster than an emulated guest. */
static int take_image(const char *scratch, const char *folder, struct error *error)
{
    AUTO_FREE char *source = find_file(scratch, "boot/vmlinuz-*");
    AUTO_FREE char *target = alloc_format("%s/" GUEST_KERNEL_FILE, folder);
    AUTO_BUFFER image = {0};
    struct slice payload;
    if (source && path_read(source, MAX_IMAGE_SIZE, &image, error) < 0)
        return -EIO;
    if (!find_payload(buffer_slice(&image), &payload))
        return error_set(error, "the package holds no kernel for x86-64");
    return write_unpacked(target, payload, error);
}

static int take_module(const char *scratch, const char *name, const char *folder,
                       struct error *error)
{
    AUTO_FREE char *pattern =
        alloc_format("{,usr/}lib/modules/*/kernel/{drivers,fs,net}/*/%s.ko*", name);
    AUTO_FREE char *source = find_file(scratch, pattern);
    AUTO_FREE char *target = alloc_format("%s/%s.ko", folder, name);
    AUTO_BUFFER module = {0};
    if (!source)
        return 0;
    if (path_read(source, MAX_IMAGE_SIZE, &module, error) < 0)
        return -EIO;
    return write_unpacked(target, buffer_slice(&module), error);
}

int guest_kernel_prepare(const char *folder, struct error *error)
{
    AUTO_FREE char *scratch = alloc_format("%s/package", folder);
    int result = fetch_package(scratch, error) < 0 ? -EIO : take_image(scratch, folder, error);
    for (size_t i = 0; result == 0 && i < COUNT_OF(MODULES); i++)
        result = take_module(scratch, MODULES[i], folder, error);
    tree_remove(AT_FDCWD, scratch);
    return result;
}

void guest_kernel_list_modules(const char *folder, struct strlist *names)
{
    for (size_t i = 0; i < COUNT_OF(MODULES); i++) {
        AUTO_FREE char *path = alloc_format("%s/%s.ko", folder, MODULES[i]);
        if (access(path, F_OK) == 0)
            strlist_add(names, strrchr(path, '/') + 1);
    }
}
