#include "sandbox/mounts/denials.h"

#include "common/os/file_version.h"
#include "common/os/path.h"
#include "sandbox/layers/transfer.h"
#include "sandbox/policy/masked_paths.h"
#include "sandbox/python/embedded.h"

#include <fcntl.h>
#include <limits.h>

#define MAX_LINKS 8
#define MAX_TOLD 1000

struct explainer {
    const struct spec *spec;
    const struct mount_plan *plan;
    int real;
};

/* As a shell would need it. */
static char *quote(const char *path)
{
    AUTO_BUFFER out = {0};
    if (!strpbrk(path, " \t\n\"'$&()*;<>?[\\`|!#"))
        return alloc_string(path);
    for (const char *c = path; *c; c++)
        buffer_append(&out, *c == '\'' ? SLICE("'\\''") : (struct slice){c, 1});
    return alloc_format("'%s'", buffer_string(&out));
}

/* What the user's own path for it is. */
static char *find_host_path(const struct spec *spec, const char *given)
{
    AUTO_FREE char *absolute = *given == '/' ? alloc_string(given) : path_join(spec->folder, given);
    AUTO_FREE char *normal = path_normal(absolute);
    return path_within(normal, spec->own_home)
               ? path_join(spec->home, path_beneath(normal, spec->own_home))
               : alloc_string(normal);
}

static bool is_outside(const struct explainer *self, const char *path)
{
    const struct mount_entry *cover = mount_plan_find_cover(self->plan, path);
    for (size_t i = 0; !cover && i < self->plan->count; i++)
        if (self->plan->entries[i].kind == MOUNT_LINK &&
            path_within(path, self->plan->entries[i].target))
            return false;
    return !cover || cover->kind == MOUNT_WAY || !strcmp(cover->target, self->spec->home);
}

static bool is_outside_project(const struct explainer *self, const char *path)
{
    return !path_within(path, self->spec->project) && is_outside(self, path) &&
           !path_within(path, "/dev") && !path_within(path, "/sys") &&
           !path_within(path, EMBEDDED_FOLDER);
}

static char *explain_in_project(const struct explainer *self, const char *path, unsigned links);

static char *explain_link(const struct explainer *self, const char *link, const char *text,
                          const char *rest, unsigned links)
{
    AUTO_FREE char *parent = path_parent(link);
    AUTO_FREE char *joined = *text == '/' ? alloc_string(text) : path_join(parent, text);
    AUTO_FREE char *target = path_normal(joined);
    AUTO_FREE char *whole = path_join(target, rest);
    AUTO_FREE char *name = path_relative(link, self->spec->folder);
    AUTO_FREE char *flag = quote(target);
    const struct mount_entry *cover = mount_plan_find_cover(self->plan, whole);
    if (path_within(target, self->spec->project))
        return links < MAX_LINKS ? explain_in_project(self, whole, links + 1) : NULL;
    if (!is_outside(self, whole) && cover && cover->kind != MOUNT_PRIVATE)
        return NULL;
    return alloc_format(
        "%s is a link out of the project. To see what it leads to, start with --mount %s", name,
        flag);
}

static char *explain_in_project(const struct explainer *self, const char *path, unsigned links)
{
    const struct spec *spec = self->spec;
    AUTO_FREE char *prefix = alloc_format("%s/", path);
    for (char *slash = prefix + strlen(spec->project); (slash = strchr(slash + 1, '/'));
         *slash = '/') {
        *slash = '\0';
        const char *relative = path_beneath(prefix, spec->project);
        struct stat status;
        char text[PATH_MAX];
        if (masked_paths_is_mounted_over(spec, prefix) ||
            !transfer_stat(self->real, relative, &status))
            return NULL;
        AUTO_FREE char *name = path_relative(prefix, spec->folder);
        AUTO_FREE char *flag = quote(prefix);
        if (masked_paths_covers(spec, prefix))
            return alloc_format("%s is hidden from cells. To show it, start with --mount %s", name,
                                flag);
        if (transfer_read_link(self->real, relative, text, sizeof text) == 0)
            return explain_link(self, prefix, text, slash[1] ? path_beneath(path, prefix) : "",
                                links);
    }
    return NULL;
}

static char *explain_write(const struct explainer *self, const char *path)
{
    const struct mount_entry *cover = mount_plan_find_cover(self->plan, path);
    AUTO_FREE char *folder = path_parent(path);
    AUTO_FREE char *flag = quote(cover && cover->kind == MOUNT_READABLE ? cover->source
                                 : *folder                              ? folder
                                                                        : path);
    if (cover && cover->kind == MOUNT_FOLDER && self->spec->files == FILES_RO)
        return alloc_format("%s cannot be written under --files ro", path);
    if (cover && (cover->kind == MOUNT_FOLDER || cover->kind == MOUNT_WRITABLE))
        return explain_in_project(self, path, 0);
    if (cover && cover->kind != MOUNT_WAY && cover->kind != MOUNT_READABLE)
        return NULL;
    return alloc_format(
        "%s cannot be written from the sandbox. Write within %s, or start with --mount %s:rw", path,
        self->spec->project, flag);
}

static char *explain_import(const struct explainer *self)
{
    const char *given = "";
    for (char **entry = self->spec->env.items; *entry; entry++)
        given =
            strncmp(*entry, "PYTHONPATH=", strlen("PYTHONPATH=")) ? given : strchr(*entry, '=') + 1;
    const char *users = getenv("PYTHONPATH");
    bool is_passed = strchr(given, ':') || !users || !*users;
    AUTO_FREE char *folders = alloc_string(is_passed ? given : users);
    AUTO_BUFFER flags = {0};
    buffer_printf(&flags, "%s", is_passed ? "" : " --env PYTHONPATH");
    for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
        AUTO_FREE char *path = find_host_path(self->spec, folder);
        AUTO_FREE char *flag = quote(path);
        const struct mount_entry *cover = mount_plan_find_cover(self->plan, path);
        if (is_outside_project(self, path) || (cover && !strcmp(cover->target, "/tmp")))
            buffer_printf(&flags, " --mount %s", flag);
    }
    return buffer_size(&flags) ? alloc_format("Cells do not see the folders on PYTHONPATH. To "
                                              "import from them, start with%s",
                                              buffer_string(&flags))
                               : NULL;
}

static char *explain(const struct explainer *self, const char *word)
{
    if (*word == DENIAL_IMPORT)
        return explain_import(self);
    AUTO_FREE char *path = find_host_path(self->spec, word + 1);
    AUTO_FREE char *flag = quote(path);
    if (*word == DENIAL_WRITE)
        return explain_write(self, path);
    if (path_within(path, self->spec->project))
        return self->spec->files == FILES_NONE ? NULL : explain_in_project(self, path, 0);
    if (*word != DENIAL_MISSING || !is_outside_project(self, path))
        return NULL;
    return alloc_format(
        "%s is outside what cells see. If it is on your machine, start with --mount %s", path,
        flag);
}

void denials_explain(struct denials *denials, const struct spec *spec,
                     const struct mount_plan *plan, const struct strlist *words,
                     struct status_report *status)
{
    AUTO_CLOSE int real = words->count ? open(spec->project, O_PATH | O_CLOEXEC) : -1;
    struct explainer self = {spec, plan, real};
    for (size_t i = 0; i < LESSER(words->count, DENIALS_MAX); i++) {
        const char *word = words->items[i];
        AUTO_FREE char *text = *word && strlen(word) < PATH_MAX ? explain(&self, word) : NULL;
        bool is_told = text && strlist_contains(&denials->told, text);
        if (text && !is_told && denials->told.count < MAX_TOLD)
            strlist_add(&denials->told, text);
        status->denied |= text && *word != DENIAL_PROBED;
        if (text && (!is_told || *word != DENIAL_PROBED))
            status_report_add_hint(status, text);
    }
}

/* Names with a dot first are libraries' own. */
void denials_look_at_home(struct denials *self, const struct spec *spec,
                          struct status_report *status)
{
    AUTO_FREE char *home = spec_find_stored_home(spec);
    uint64_t stamp = file_version_of_path(home);
    if (stamp == self->stamp_of_home || !spec_refuses_stray_writes(spec))
        return;
    struct strlist names = path_list(AT_FDCWD, home);
    for (size_t i = 0; self->stamp_of_home && i < LESSER(names.count, MAX_TOLD); i++) {
        if (*names.items[i] == '.' || strlist_contains(&self->home, names.items[i]))
            continue;
        AUTO_FREE char *text = alloc_format(
            "~/%s is in the sandbox's own home, not in yours. That is %s, and %s", names.items[i],
            home, spec_keeps_home(spec) ? "it lasts for this project" : "it ends with the session");
        status_report_add_hint(status, text);
        break;
    }
    strlist_free(&self->home);
    self->home = names;
    self->stamp_of_home = stamp;
}

void denials_free(struct denials *self)
{
    strlist_free(&self->told);
    strlist_free(&self->home);
}
