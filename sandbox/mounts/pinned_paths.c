#include "sandbox/mounts/pinned_paths.h"

#include "common/os/path.h"
#include "common/os/program.h"
#include "sandbox/mounts/mounts.h"
#include "sandbox/policy/project.h"
#include "sandbox/policy/secrets.h"

#include <libgen.h>
#include <sys/stat.h>

/* Pins `target` and the folders above it, as far as they lie in a writable one. */
static void pin_target(struct mount_plan *plan, const char *target)
{
    AUTO_FREE char *path = alloc_string(target);
    for (char *slash; (slash = strrchr(path, '/')); *slash = '\0') {
        const struct mount_entry *holder = mount_plan_find_holder(plan, path);
        if (holder && holder->kind == MOUNT_WRITABLE && !strlist_contains(&plan->pins, path))
            strlist_add(&plan->pins, path);
    }
}

/* Pins each name of a path of the host, wherever cells can write the folder that holds it. */
static void pin_names(struct mount_plan *plan, const char *path)
{
    AUTO_FREE char *rest = alloc_string(path);
    for (char *slash; (slash = strrchr(rest, '/')); *slash = '\0') {
        AUTO_FREE char *real = secrets_locate(rest);
        for (size_t i = 0; i < plan->count; i++) {
            const struct mount_entry *entry = &plan->entries[i];
            AUTO_FREE char *target =
                entry->kind == MOUNT_WRITABLE ? mount_plan_find_target(entry, real) : NULL;
            if (target)
                pin_target(plan, target);
        }
    }
}

static void pin_way(struct mount_plan *plan, const char *path)
{
    struct stat status;
    if (lstat(path, &status) < 0)
        return;
    pin_names(plan, path);
    AUTO_STRLIST links = {0};
    path_list_links(path, &links);
    for (size_t i = 0; i < links.count; i += 2) {
        const char *text = links.items[i + 1];
        AUTO_FREE char *next =
            alloc_format("%s/%s", text[0] == '/' ? "" : dirname(links.items[i]), text);
        pin_names(plan, next);
    }
}

void pinned_paths_plan(struct mount_plan *plan, const struct spec *spec)
{
    if (!mount_plan_has_writable(plan))
        return;
    for (size_t i = 0; i < plan->count; i++)
        if (plan->entries[i].kind != MOUNT_LINK)
            pin_target(plan, plan->entries[i].target);
    for (size_t i = 0; i < spec->hidden.count; i++)
        pin_way(plan, spec->hidden.items[i]);
    for (size_t i = 0; i < spec->exposed.count; i++)
        pin_way(plan, spec->exposed.items[i]);
    for (char **mount = spec->mounts.items; mount && *mount; mount += MOUNT_ITEMS)
        pin_way(plan, mount[MOUNT_AS_GIVEN]);
    /* Without them, a later sandbox could take a larger folder for the project. */
    for (const char *const *marker = PROJECT_MARKERS; *marker; marker++) {
        AUTO_FREE char *path = path_join(spec->project, *marker);
        AUTO_FREE char *parent = path_parent(spec->project);
        AUTO_FREE char *outer = project_find(parent);
        if (spec->shares && (strcmp(outer, parent) != 0 || project_has_marker(parent)))
            pin_way(plan, path);
    }
    /* A pin is enough, since Linux refuses writes to a program that is running. The other
     * one is read-only. */
    AUTO_FREE char *program = program_find(PROGRAM_NAME);
    pin_way(plan, program);
}

static bool is_same_file(const char *one, const char *other)
{
    struct stat first;
    struct stat second;
    return stat(one, &first) == 0 && stat(other, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

/*
 * Linux keeps a name in place while any mount of the namespace covers it. So it is covered in a
 * second mount of its folder, in the vault: links still work, and renames cross no new boundary.
 */
static int set_pin(const char *target, size_t number, struct error *error)
{
    struct stat status;
    if (lstat(target, &status) < 0 || mounts_is_point(target))
        return 0;
    const char *name = strrchr(target, '/');
    AUTO_FREE char *folder = slice_copy((struct slice){target, (size_t)(name - target)});
    AUTO_FREE char *twin = alloc_format(MOUNTS_PINS "/%zu", number);
    if (!is_same_file(folder, twin)) {
        AUTO_CLOSE int tree = mounts_clone(folder, true, 0, error);
        if (tree < 0 || mounts_attach(tree, twin, error) < 0)
            return -EIO;
    }
    AUTO_FREE char *point = alloc_format("%s%s", twin, name);
    return mounts_cover(point, error);
}

int pinned_paths_set(const struct mount_plan *plan, struct error *error)
{
    for (size_t i = 0; i < plan->pins.count; i++)
        if (set_pin(plan->pins.items[i], i, error) < 0)
            return error_wrap(error, "cannot keep %s in place", plan->pins.items[i]);
    return 0;
}
