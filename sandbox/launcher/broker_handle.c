#include "sandbox/launcher/broker_handle.h"

#include "common/frame.h"
#include "common/os/path.h"
#include "common/os/tree.h"
#include "sandbox/launcher/view_table.h"
#include "sandbox/mounts/made_files.h"
#include "sandbox/network/address.h"
#include "sandbox/network/proxy.h"
#include "sandbox/python/cache.h"
#include "sandbox/python/embedded.h"

#include <fcntl.h>
#include <unistd.h>

static int make_folders(const struct spec *spec, struct error *error)
{
    static const char *const gone[] = {VIEW_FOLDER, VIEW_DRAFT, VIEW_TABLE_SHM};
    static const char *const made[] = {VIEW_EMPTY_FOLDER, VIEW_LISTINGS, VIEW_SOCKETS,
                                       VIEW_TABLE_SHM};
    for (size_t i = 0; i < COUNT_OF(gone); i++) {
        AUTO_FREE char *path = path_join(spec->session_dir, gone[i]);
        tree_remove(AT_FDCWD, path);
    }
    for (size_t i = 0; i < COUNT_OF(made); i++) {
        AUTO_FREE char *path = path_join(spec->session_dir, made[i]);
        if (path_make_folders(path, 0700, error) < 0)
            return -EIO;
    }
    AUTO_FREE char *root = path_join(spec->session_dir, VIEW_TABLE_ROOT);
    AUTO_BUFFER bytecode = {0};
    struct idmap ids = idmap_of_sandbox();
    python_cache_read(spec->bytecode, &bytecode);
    return embedded_unpack(root, spec->once, false, buffer_slice(&bytecode), error) < 0
               ? -EIO
               : made_files_write_etc(root, spec, &ids, error);
}

static bool open_channels(struct broker_handle *self, int handles[HANDLE_COUNT])
{
    const struct spec *spec = self->options.spec;
    for (size_t i = 0; i < BROKER_CHANNEL_COUNT; i++) {
        int ends[2];
        if (socketpair(AF_UNIX, (i == BROKER_TABLES ? SOCK_STREAM : SOCK_SEQPACKET) | SOCK_CLOEXEC,
                       0, ends) < 0)
            return false;
        self->channels[i] = ends[0];
        self->options.channels[i] = ends[1];
    }
    AUTO_FREE char *shm = path_join(spec->session_dir, VIEW_TABLE_SHM);
    handles[HANDLE_DNS] = take_fd(&self->channels[BROKER_DNS]);
    handles[HANDLE_PROC] = open("/proc", O_PATH | O_CLOEXEC);
    handles[HANDLE_SHM] = open(shm, O_PATH | O_CLOEXEC);
    if (!spec->hosts.count && !spec->ports.count)
        return true;
    handles[HANDLE_PROXY] = address_listen(PROXY_ADDRESS, 0);
    self->options.proxy_port = address_find_port(handles[HANDLE_PROXY]);
    return handles[HANDLE_PROXY] >= 0;
}

struct broker_handle *broker_handle_new(const struct spec *spec, const struct mount_plan *plan,
                                        int handles[HANDLE_COUNT], struct error *error)
{
    struct broker_handle *self = alloc_zeroed(sizeof *self);
    *self = (struct broker_handle){
        {spec, .channels = {-1, -1, -1}},
        {-1, -1, -1},
        alloc_format("%s/" VIEW_TABLE_ROOT EMBEDDED_INIT, spec->session_dir)};
    int result = make_folders(spec, error);
    if (result == 0 && !open_channels(self, handles))
        result = error_errno(error, "cannot create the broker's sockets");
    if (result == 0 && view_table_make(spec, plan, false, &self->options.table, error) == 0)
        return self;
    broker_handle_free(self);
    return NULL;
}

void broker_handle_let_go(struct broker_handle *self)
{
    for (size_t i = 0; i < BROKER_CHANNEL_COUNT; i++)
        alloc_close_at(&self->options.channels[i]);
    strlist_free(&self->options.table);
}

int broker_handle_show(struct broker_handle *self, const struct mount_plan *plan, bool overlaid,
                       struct error *error)
{
    AUTO_STRLIST table = {0};
    AUTO_BUFFER payload = {0};
    AUTO_BUFFER bytes = {0};
    if (view_table_make(self->options.spec, plan, overlaid, &table, error) < 0)
        return -EIO;
    fields_encode(BROKER_TABLE_FIELDS, &table, &payload);
    frame_append(&bytes, 0, 0, buffer_slice(&payload));
    buffer_write(&bytes, self->channels[BROKER_TABLES]);
    buffer_clear(&bytes);
    /* With no answer the sandbox is dying, which its stream is about to say. */
    buffer_read(&bytes, self->channels[BROKER_TABLES], sizeof error->text);
    return *buffer_string(&bytes) ? error_set(error, "%s", buffer_string(&bytes)) : 0;
}

void broker_handle_free(struct broker_handle *self)
{
    if (!self)
        return;
    broker_handle_let_go(self);
    for (size_t i = 0; i < BROKER_CHANNEL_COUNT; i++)
        alloc_close_at(&self->channels[i]);
    free(self->init);
    free(self);
}
