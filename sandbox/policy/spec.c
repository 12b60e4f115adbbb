#include "sandbox/policy/spec.h"

#include "common/fields.h"
#include "common/os/path.h"
#include "sandbox/policy/state_dir.h"

#define FIELD(name) FIELD_OF(spec, name)
static const struct field FIELDS[] = {FIELD(command),
                                      FIELD(env),
                                      FIELD(exposed),
                                      FIELD(mounts),
                                      FIELD(hosts),
                                      FIELD(ports),
                                      FIELD(gpu),
                                      FIELD(hidden),
                                      FIELD(forks),
                                      FIELD(folder),
                                      FIELD(project),
                                      FIELD(home),
                                      FIELD(own_home),
                                      FIELD(user),
                                      FIELD(bytecode),
                                      FIELD(session_dir),
                                      FIELD(folder_state),
                                      FIELD(project_state),
                                      FIELD(layer),
                                      FIELD(held),
                                      FIELD(shares),
                                      FIELD(saved),
                                      FIELD(save),
                                      FIELD(limits[LIMIT_TIMEOUT]),
                                      FIELD(limits[LIMIT_MEMORY]),
                                      FIELD(limits[LIMIT_DISK]),
                                      FIELD(limits[LIMIT_FILE_SIZE]),
                                      FIELD(limits[LIMIT_PIDS]),
                                      FIELD(limits[LIMIT_CPUS]),
                                      FIELD(limits[LIMIT_IO]),
                                      FIELD(backend),
                                      FIELD(traits),
                                      FIELD(runtime),
                                      FIELD(notes),
                                      FIELD(devices),
                                      FIELD(asked[LIMIT_MEMORY]),
                                      FIELD(asked[LIMIT_PIDS]),
                                      FIELD(asked[LIMIT_FILE_SIZE]),
                                      FIELD(limits_mode),
                                      FIELD(files),
                                      FIELD(active_output),
                                      FIELD(width),
                                      FIELD(umask),
                                      FIELD(since),
                                      FIELD(restarted),
                                      FIELD(once),
                                      FIELD(is_warm),
                                      FIELD(apart),
                                      FIELD(forked),
                                      FIELD(imported),
                                      FIELD(template),
                                      FIELD(link),
                                      {FIELD_END, 0}};

void spec_adopt(struct spec *spec, const struct spec *clients)
{
    for (size_t i = 0; i < clients->hidden.count; i++)
        strlist_add_once(&spec->hidden, clients->hidden.items[i]);
    free(spec->saved);
    spec->saved = alloc_string(clients->saved);
    spec->limits[LIMIT_TIMEOUT] = clients->limits[LIMIT_TIMEOUT];
    spec->since = clients->since;
}

bool spec_has_overlay(const struct spec *spec)
{
    return spec->files != FILES_RW && spec->files != FILES_NONE;
}

bool spec_lays_held(const struct spec *spec)
{
    return *spec->held && !path_within(spec->held, spec->project);
}

bool spec_keeps_home(const struct spec *spec)
{
    return spec->files == FILES_GUARDED && !spec->apart;
}

char *spec_find_stored_home(const struct spec *spec)
{
    return path_join(spec_keeps_home(spec) ? spec->project_state : spec->session_dir,
                     SESSION_DIR_HOME);
}

bool spec_refuses_stray_writes(const struct spec *spec)
{
    return spec->files != FILES_SCRATCH && spec->files != FILES_NONE;
}

void spec_list_writable(const struct spec *spec, struct strlist *places)
{
    if (spec->files == FILES_RW)
        strlist_add(places, spec->project);
    for (char **mount = spec->mounts.items; mount && *mount; mount += MOUNT_ITEMS)
        if (!strcmp(mount[MOUNT_ACCESS], "rw"))
            strlist_add(places, mount[MOUNT_SOURCE]);
}

void spec_free(struct spec *spec)
{
    fields_free(FIELDS, spec);
}

void spec_encode(const struct spec *spec, struct buffer *payload)
{
    fields_encode(FIELDS, spec, payload);
}

bool spec_decode(struct spec *spec, struct slice payload)
{
    *spec = (struct spec){0};
    return fields_decode(FIELDS, spec, payload);
}
