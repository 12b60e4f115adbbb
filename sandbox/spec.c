#include "sandbox/spec.h"

#include "common/frame.h"
#include "common/path.h"
#include "sandbox/payload.h"
#include "sandbox/secrets.h"

#include <libgen.h>
#include <pwd.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#define SYSTEM_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

static const struct field {
    enum { LIST, STRING, NUMBER } kind;
    size_t offset;
} FIELDS[] = {
    {LIST, offsetof(struct spec, command)},  {LIST, offsetof(struct spec, env)},
    {LIST, offsetof(struct spec, exposed)},  {LIST, offsetof(struct spec, hidden)},
    {LIST, offsetof(struct spec, mounts)},   {STRING, offsetof(struct spec, folder)},
    {STRING, offsetof(struct spec, home)},   {STRING, offsetof(struct spec, user)},
    {STRING, offsetof(struct spec, store)},  {STRING, offsetof(struct spec, cache)},
    {NUMBER, offsetof(struct spec, memory)}, {NUMBER, offsetof(struct spec, pids)},
    {NUMBER, offsetof(struct spec, limits)},
};

/* Takes over `entry`, a NAME=VALUE. It replaces an earlier one of that name. */
static void set_variable(struct strlist *env, char *entry)
{
    size_t name_size = strcspn(entry, "=") + 1;
    for (size_t i = 0; i < env->count; i++) {
        if (!strncmp(env->items[i], entry, name_size)) {
            free(env->items[i]);
            env->items[i] = entry;
            return;
        }
    }
    strlist_adopt(env, entry);
}

static void set_variables(struct strlist *env, const struct strlist *wanted)
{
    for (size_t i = 0; i < wanted->count; i++) {
        const char *entry = wanted->items[i];
        if (strchr(entry, '='))
            set_variable(env, alloc_string(entry));
        else if (getenv(entry))
            set_variable(env, alloc_format("%s=%s", entry, getenv(entry)));
    }
}

static void set_base_variables(struct spec *spec, const struct python *python)
{
    /* Random, but the same for each interpreter of a session: a replay must order sets alike. */
    uint32_t seed;
    if (getrandom(&seed, sizeof seed, 0) < 0)
        seed = (uint32_t)units_now();
    AUTO_FREE char *executable = alloc_string(python->executable);
    strlist_adopt(&spec->env, alloc_format("PATH=%s:" SYSTEM_PATH, dirname(executable)));
    strlist_adopt(&spec->env, alloc_format("HOME=%s", spec->home));
    strlist_adopt(&spec->env, alloc_format("USER=%s", spec->user));
    strlist_adopt(&spec->env, alloc_format("LOGNAME=%s", spec->user));
    strlist_adopt(&spec->env, alloc_format("PYTHONHASHSEED=%u", seed));
    strlist_add(&spec->env, "LANG=C.UTF-8");
    strlist_add(&spec->env, "XDG_CACHE_HOME=" SPEC_CACHE);
    if (access("/bin/bash", X_OK) == 0)
        strlist_add(&spec->env, "SHELL=/bin/bash");
}

static int find_folders(struct spec *spec, const char *folder, struct error *error)
{
    spec->folder = realpath(folder, NULL);
    if (!spec->folder)
        return error_errno(error, "cannot find the working folder");
    if (!strcmp(spec->folder, "/") || path_within(spec->folder, "/proc") ||
        path_within(spec->folder, "/sys") || !strcmp(spec->folder, "/dev")) {
        error_set(error, "%s cannot be the working folder: cells would see the whole system",
                  spec->folder);
        return error_advise(error, "Start in the folder of the notebook.");
    }
    AUTO_FREE char *home = path_home();
    spec->home = home && strcmp(home, "/") != 0 ? path_resolve(home) : alloc_string("/home/user");
    return 0;
}

int spec_build(struct spec *spec, const struct policy *policy, const struct python *python,
               const struct spec_extras *extras, struct error *error)
{
    *spec = (struct spec){.memory = policy->memory, .pids = policy->pids, .limits = policy->limits};
    int result = find_folders(spec, extras->folder, error);
    if (result < 0)
        return result;
    const struct passwd *user = getpwuid(getuid());
    spec->user = alloc_string(user ? user->pw_name : "user");

    strlist_add(&spec->command, python->executable);
    strlist_add(&spec->command, "-u"); /* which also unbuffers C's stdout */
    strlist_add(&spec->command, PAYLOAD_WORKER);
    strlist_extend(&spec->command, &extras->arguments);

    set_base_variables(spec, python);
    set_variables(&spec->env, &extras->env);
    set_variables(&spec->env, &policy->env);

    strlist_extend(&spec->exposed, &python->paths);
    strlist_extend(&spec->mounts, &policy->mounts);
    secrets_list(&spec->hidden, spec->folder, spec->home);
    for (size_t i = 0; i < extras->hidden.count; i++)
        secrets_add(&spec->hidden, extras->hidden.items[i]);
    return 0;
}

void spec_use_store(struct spec *spec, const struct store *store)
{
    spec->store = alloc_string(store->path);
    spec->cache = alloc_string(store->cache);
    secrets_add(&spec->hidden, store->state);
}

void spec_free(struct spec *spec)
{
    for (size_t i = 0; i < COUNT_OF(FIELDS); i++) {
        void *value = (char *)spec + FIELDS[i].offset;
        if (FIELDS[i].kind == LIST)
            strlist_free(value);
        else if (FIELDS[i].kind == STRING)
            alloc_free_at(value);
    }
}

static void encode_field(const struct field *field, const void *value, struct buffer *part)
{
    const struct strlist *list = value;
    if (field->kind == NUMBER)
        buffer_append(part, (struct slice){value, sizeof(uint64_t)});
    else if (field->kind == STRING)
        buffer_append(part, slice_of(*(char *const *)value));
    else
        for (size_t i = 0; i < list->count; i++)
            frame_append_part(part, slice_of(list->items[i]));
}

void spec_encode(const struct spec *spec, struct buffer *payload)
{
    for (size_t i = 0; i < COUNT_OF(FIELDS); i++) {
        AUTO_BUFFER struct buffer part = {0};
        encode_field(&FIELDS[i], (const char *)spec + FIELDS[i].offset, &part);
        frame_append_part(payload, buffer_slice(&part));
    }
}

static void decode_field(const struct field *field, void *value, struct slice part)
{
    if (field->kind == NUMBER)
        memcpy(value, part.data, slice_head(part, sizeof(uint64_t)).size);
    else if (field->kind == STRING)
        *(char **)value = slice_copy(part);
    else
        for (struct slice item; frame_take_part(&part, &item);)
            strlist_adopt(value, slice_copy(item));
}

bool spec_decode(struct spec *spec, struct slice payload)
{
    *spec = (struct spec){0};
    if (frame_count_parts(payload) != (ssize_t)COUNT_OF(FIELDS))
        return false;
    struct slice part;
    for (size_t i = 0; frame_take_part(&payload, &part); i++)
        decode_field(&FIELDS[i], (char *)spec + FIELDS[i].offset, part);
    return true;
}
