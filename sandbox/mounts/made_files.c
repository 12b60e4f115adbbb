#include "sandbox/mounts/made_files.h"

#include "common/os/path.h"
#include "sandbox/layers/transfer.h"
#include "sandbox/mounts/masks.h"
#include "sandbox/mounts/mounts.h"
#include "sandbox/network/dns.h"
#include "sandbox/policy/backend.h"

#include <ctype.h>
#include <fcntl.h>
#include <unistd.h>

int made_files_write_etc(const char *root, const struct spec *spec, const struct idmap *ids,
                         struct error *error)
{
    /* In a runtime namespace, the one user is root. */
    const struct idmap superuser = {0};
    ids = (spec->traits & BACKEND_IS_NESTED) ? &superuser : ids;
    AUTO_FREE char *passwd = alloc_format("%s:x:%u:%u::%s:/bin/sh\nnobody:x:65534:65534::/:\n",
                                          spec->user, ids->uid, ids->gid, spec->own_home);
    AUTO_FREE char *group = alloc_format("%s:x:%u:\nnogroup:x:65534:\n", spec->user, ids->gid);
    /* A broker passes on no datagram. */
    AUTO_FREE char *resolver = alloc_format("nameserver " DNS_ADDRESS "\noptions attempts:1%s\n",
                                            spec->traits & BACKEND_HAS_BROKER ? " use-vc" : "");
    AUTO_FREE char *folder = alloc_format("%s/etc", root);
    const char *const files[][2] = {
        {"passwd", passwd},
        {"group", group},
        {"hosts", "127.0.0.1 localhost " SPEC_HOST_NAME "\n::1 localhost\n"},
        {"resolv.conf", resolver},
        {"nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"},
    };
    int result = path_make_folders(folder, 0755, error);
    for (size_t i = 0; result == 0 && i < COUNT_OF(files); i++) {
        AUTO_FREE char *path = path_join(folder, files[i][0]);
        result = path_write(path, 0644, slice_of(files[i][1]), error);
    }
    return result;
}

/* A whiteout in a layer of its own hides a name for good, whatever the host puts there later. */
static int write_whiteout(const char *folder, const char *relative, struct error *error)
{
    AUTO_FREE char *path = path_join(folder, relative);
    const char *name;
    AUTO_CLOSE int parent = mounts_open_parent(path, &name, error);
    if (parent < 0)
        return parent;
    if (transfer_make_whiteout(parent, name) < 0 && errno != EEXIST)
        return error_errno(error, "cannot hide %s", relative);
    return 0;
}

/* All but the name itself. They are links to one whiteout, since there may be thousands. */
static int write_other_cases(const char *folder, const char *relative, struct error *error)
{
    AUTO_FREE char *path = path_join(folder, relative);
    AUTO_FREE char *first = masks_swap_case(path);
    const char *name;
    AUTO_CLOSE int parent = mounts_open_parent(path, &name, error);
    if (parent < 0 || transfer_make_whiteout(AT_FDCWD, first) < 0)
        return errno == EEXIST ? 0 : error_errno(error, "cannot hide %s", relative);
    AUTO_FREE char *other = alloc_string(name);
    for (;;) {
        /* Counts in binary, with a swapped letter for each 1. */
        size_t i = 0;
        for (; name[i] && (!isalpha((unsigned char)name[i]) || other[i] != name[i]); i++)
            other[i] = name[i];
        if (!name[i])
            return 0;
        other[i] ^= 'a' - 'A';
        if (linkat(AT_FDCWD, first, parent, other, 0) < 0 && errno != EEXIST)
            return error_errno(error, "cannot hide %s", relative);
    }
}

/* Git trusts what an index says of the files that are older than it. */
static int write_stand_in(const char *folder, const struct stand_in *stand_in, struct error *error)
{
    AUTO_FREE char *path = path_join(folder, stand_in->path);
    const struct stat *status = &stand_in->status;
    const char *name;
    AUTO_CLOSE int parent = mounts_open_parent(path, &name, error);
    unlink(path);
    if (!S_ISREG(status->st_mode))
        return 0;
    if (parent < 0 || path_write(path, 0600, buffer_slice(&stand_in->contents), error) < 0)
        return -EIO;
    chmod(path, status->st_mode & ACCESSPERMS);
    utimensat(AT_FDCWD, path, (struct timespec[]){status->st_atim, status->st_mtim}, 0);
    return 0;
}

int made_files_write_whiteouts(const char *folder, const struct mount_plan *plan,
                               struct error *error)
{
    for (size_t i = 0; i < plan->whiteouts.count; i++)
        if (write_whiteout(folder, plan->whiteouts.items[i], error) < 0)
            return -EIO;
    for (size_t i = 0; plan->whiteouts.count && i < plan->caseless.count; i++)
        if (write_other_cases(folder, plan->caseless.items[i], error) < 0)
            return -EIO;
    for (size_t i = 0; i < plan->stand_in_count; i++)
        if (write_stand_in(folder, &plan->stand_ins[i], error) < 0)
            return -EIO;
    return 0;
}
