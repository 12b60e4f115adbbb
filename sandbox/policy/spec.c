#include "sandbox/policy/spec.h"

#include "common/fields.h"
#include "common/os/path.h"
#include "sandbox/policy/state_dir.h"

#include <stdlib.h>
#include <string.h>

#define FIELD(kind, name)                                                                          \
    {                                                                                              \
        FIELD_##kind, offsetof(struct spec, name)                                                  \
    }

static const struct field FIELDS[] = {
    FIELD(LIST, command),
    FIELD(LIST, env),
    FIELD(LIST, exposed),
    FIELD(LIST, mounts),
    FIELD(LIST, hosts),
    FIELD(LIST, hidden),
    FIELD(NUMBER, forks),
    FIELD(STRING, folder),
    FIELD(STRING, project),
    FIELD(STRING, home),
    FIELD(STRING, own_home),
    FIELD(STRING, user),
    FIELD(STRING, bytecode),
    FIELD(STRING, session_dir),
    FIELD(STRING, folder_state),
    FIELD(STRING, project_state),
    FIELD(STRING, layer),
    FIELD(STRING, held),
    FIELD(NUMBER, shares),
    FIELD(STRING, saved),
    FIELD(NUMBER, save),
    FIELD(NUMBER, limits[LIMIT_TIMEOUT]),
    FIELD(NUMBER, limits[LIMIT_MEMORY]),
    FIELD(NUMBER, limits[LIMIT_DISK]),
    FIELD(NUMBER, limits[LIMIT_FILE_SIZE]),
    FIELD(NUMBER, limits[LIMIT_PIDS]),
    FIELD(NUMBER, limits[LIMIT_CPUS]),
    FIELD(NUMBER, limits[LIMIT_IO]),
    FIELD(NUMBER, backend),
    FIELD(NUMBER, traits),
    FIELD(STRING, runtime),
    FIELD(LIST, notes),
    FIELD(LIST, devices),
    FIELD(NUMBER, asked[LIMIT_MEMORY]),
    FIELD(NUMBER, asked[LIMIT_PIDS]),
    FIELD(NUMBER, asked[LIMIT_FILE_SIZE]),
    FIELD(NUMBER, limits_mode),
    FIELD(NUMBER, files),
    FIELD(NUMBER, active_output),
    FIELD(NUMBER, width),
    FIELD(NUMBER, umask),
    FIELD(NUMBER, since),
    FIELD(NUMBER, restarted),
    FIELD(NUMBER, once),
    FIELD(NUMBER, is_warm),
    FIELD(NUMBER, apart),
    {FIELD_END, 0},
};

void spec_adopt(struct spec *spec, const struct spec *clients)
{
    for (size_t i = 0; i < clients->hidden.count; i++)
        if (!strlist_contains(&spec->hidden, clients->hidden.items[i]))
            strlist_add(&spec->hidden, clients->hidden.items[i]);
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
