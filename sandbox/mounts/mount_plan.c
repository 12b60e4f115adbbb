#include "sandbox/mounts/mount_plan.h"

#include "common/os/path.h"
#include "sandbox/policy/secret_index.h"

const struct mount_entry *mount_plan_find_cover(const struct mount_plan *plan, const char *path)
{
    for (size_t i = plan->count; i-- > 0;)
        if (plan->entries[i].kind != MOUNT_LINK && path_within(path, plan->entries[i].target))
            return &plan->entries[i];
    return NULL;
}

const struct mount_entry *mount_plan_find_holder(const struct mount_plan *plan, const char *target)
{
    AUTO_FREE char *parent = alloc_string(target);
    *strrchr(parent, '/') = '\0';
    return mount_plan_find_cover(plan, parent);
}

char *mount_plan_find_target(const struct mount_entry *self, const char *path)
{
    if (!path_within(path, self->source) || !strcmp(path, self->source))
        return NULL;
    size_t skipped = strcmp(self->source, "/") != 0 ? strlen(self->source) : 0;
    return alloc_format("%s%s", self->target, path + skipped);
}

bool mount_plan_holds_others(const struct mount_plan *plan, const struct mount_entry *entry)
{
    for (const struct mount_entry *other = entry + 1; other < plan->entries + plan->count; other++)
        if (path_within(other->target, entry->target))
            return true;
    return false;
}

bool mount_plan_is_mask(const struct mount_entry *self)
{
    return self->kind == MOUNT_MASK || self->kind == MOUNT_FRAME;
}

bool mount_plan_has_writable(const struct mount_plan *plan)
{
    for (size_t i = 0; i < plan->count; i++)
        if (plan->entries[i].kind == MOUNT_WRITABLE)
            return true;
    return false;
}

bool mount_plan_is_read_only(const struct mount_entry *self)
{
    return self && (self->kind == MOUNT_SYSTEM || self->kind == MOUNT_READABLE);
}

/* Keeps the entries in order of length, which puts each after those that contain it. */
void mount_plan_add(struct mount_plan *plan, enum mount_kind kind, const char *target,
                    const char *source)
{
    size_t at = 0;
    for (; at < plan->count && strlen(plan->entries[at].target) <= strlen(target); at++)
        if (!strcmp(plan->entries[at].target, target))
            return;
    plan->entries = alloc_resize(plan->entries, plan->count + 1, sizeof *plan->entries);
    memmove(plan->entries + at + 1, plan->entries + at,
            (plan->count++ - at) * sizeof *plan->entries);
    plan->entries[at] = (struct mount_entry){kind, alloc_string(target), alloc_string(source), -1};
}

bool mount_plan_is_own_ground(const struct mount_plan *plan, const struct mount_entry *entry)
{
    for (const struct mount_entry *outer = entry;
         (outer = mount_plan_find_holder(plan, outer->target));)
        if (outer->kind != MOUNT_PRIVATE)
            return false;
    return true;
}

void mount_plan_free(struct mount_plan *plan)
{
    for (size_t i = 0; i < plan->count; i++) {
        free(plan->entries[i].target);
        free(plan->entries[i].source);
        alloc_close_at(&plan->entries[i].tree);
    }
    free(plan->entries);
    strlist_free(&plan->whiteouts);
    strlist_free(&plan->caseless);
    strlist_free(&plan->overlays);
    for (size_t i = 0; i < plan->stand_in_count; i++) {
        free(plan->stand_ins[i].path);
        buffer_free(&plan->stand_ins[i].contents);
    }
    free(plan->stand_ins);
    strlist_free(&plan->pins);
    secret_index_free(plan->index);
    strlist_free(&plan->stamped);
}
