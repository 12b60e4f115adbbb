#include "sandbox/mounts/masks.h"

#include "common/os/file_version.h"
#include "common/os/path.h"
#include "sandbox/layers/transfer.h"
#include "sandbox/mounts/pinned_paths.h"
#include "sandbox/policy/git.h"
#include "sandbox/policy/masked_paths.h"
#include "sandbox/policy/secret_index.h"
#include "sandbox/policy/secrets.h"

#include <ctype.h>
#include <fcntl.h>
#include <unistd.h>

/* Hides the outermost of `relative` and its folders that is missing, so that none is made up. */
static void add_whiteout(struct mount_plan *plan, const char *folder, const char *relative)
{
    AUTO_FREE char *path = alloc_format("%s/%s", folder, relative);
    char *start = path + strlen(folder) + 1;
    for (char *slash = strchr(start, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (access(path, F_OK) < 0)
            break;
        *slash = '/';
    }
    for (size_t i = 0; i < plan->whiteouts.count; i++)
        if (path_within(start, plan->whiteouts.items[i]))
            return;
    strlist_add(&plan->whiteouts, start);
}

static void add_mask(struct mount_plan *plan, const char *target)
{
    bool frames = false;
    for (size_t i = 0; i < plan->count; i++)
        frames |= path_within(plan->entries[i].target, target);
    mount_plan_add(plan, frames ? MOUNT_FRAME : MOUNT_MASK, target, "");
}

static void hide(struct mount_plan *plan, const struct spec *spec, const char *path)
{
    AUTO_STRLIST masks = {0};
    for (size_t i = 0; i < plan->count; i++) {
        const struct mount_entry *entry = &plan->entries[i];
        bool users = mount_plan_is_read_only(entry) || entry->kind == MOUNT_WRITABLE ||
                     entry->kind == MOUNT_FOLDER;
        AUTO_FREE char *target = users ? mount_plan_find_target(entry, path) : NULL;
        /* By the holder, so that ~/.venv stays though hidden. */
        if (!target || mount_plan_find_holder(plan, target) != entry)
            continue;
        if (entry->kind == MOUNT_FOLDER)
            add_whiteout(plan, spec->project, path_beneath(target, spec->project));
        else if (faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
            strlist_add(&masks, target);
    }
    for (size_t i = 0; i < masks.count; i++)
        add_mask(plan, masks.items[i]);
}

/* File systems that ignore case */

char *masks_swap_case(const char *path)
{
    char *swapped = alloc_string(path);
    for (char *c = strrchr(swapped, '/') + 1; *c; c++)
        *c = (char)(isalpha((unsigned char)*c) ? *c ^ ('a' - 'A') : *c);
    return swapped;
}

/* Some give the two names inodes of their own. */
static bool ignores_case(const char *path)
{
    AUTO_FREE char *swapped = masks_swap_case(path);
    struct stat one;
    struct stat other;
    return strcmp(swapped, path) != 0 && lstat(swapped, &other) == 0 && lstat(path, &one) == 0 &&
           one.st_mode == other.st_mode && one.st_size == other.st_size &&
           units_nanoseconds(one.st_mtim) == units_nanoseconds(other.st_mtim);
}

static int hide_other_cases(struct mount_plan *plan, const struct spec *spec, const char *secret,
                            struct error *error)
{
    AUTO_FREE char *path = alloc_string(secret);
    for (; path_within(path, spec->project) && strcmp(path, spec->project) != 0;
         *strrchr(path, '/') = '\0') {
        const char *relative = path_beneath(path, spec->project);
        size_t letters = 0;
        if (strlist_contains(&plan->caseless, relative) || !ignores_case(path))
            continue;
        for (const char *c = strrchr(path, '/'); *c; c++)
            letters += isalpha((unsigned char)*c) != 0;
        if (letters > MASKS_MAX_CASELESS_LETTERS) {
            error_set(error,
                      "cannot hide %s: its file system ignores case, and the name %s has more than "
                      "%d letters",
                      secret, basename(path), MASKS_MAX_CASELESS_LETTERS);
            return error_advise(error, "Give it a shorter name, or move it out of the project.");
        }
        strlist_add(&plan->caseless, relative);
    }
    return 0;
}

/* Git */

static struct stand_in *find_stand_in(struct mount_plan *plan, const char *relative)
{
    for (size_t i = 0; i < plan->stand_in_count; i++)
        if (!strcmp(plan->stand_ins[i].path, relative))
            return &plan->stand_ins[i];
    return NULL;
}

/* One that is no longer needed goes on as a plain copy. */
static void put_stand_in(struct mount_plan *plan, const struct spec *spec, const char *path,
                         const struct buffer *contents, bool is_needed)
{
    const char *relative = path_beneath(path, spec->project);
    struct stand_in *stand_in = find_stand_in(plan, relative);
    if (!stand_in && !is_needed)
        return;
    if (!stand_in) {
        plan->stand_ins = alloc_grow(plan->stand_ins, plan->stand_in_count, sizeof *stand_in);
        stand_in = &plan->stand_ins[plan->stand_in_count++];
        *stand_in = (struct stand_in){.path = alloc_string(relative)};
    }
    buffer_set(&stand_in->contents, buffer_slice(contents));
    stand_in->status = (struct stat){0};
    lstat(path, &stand_in->status);
}

static void clean_config(struct mount_plan *plan, const struct spec *spec, const char *path,
                         struct strlist *secrets)
{
    AUTO_BUFFER text = {0};
    AUTO_STRLIST targets = {0};
    strlist_add(&plan->stamped, path);
    bool has_secrets = git_clean_config(path, &text);
    if (has_secrets)
        strlist_add(secrets, path);
    if (spec_has_overlay(spec))
        put_stand_in(plan, spec, path, &text, has_secrets);
    for (size_t i = 0; has_secrets && i < plan->count; i++) {
        const struct mount_entry *entry = &plan->entries[i];
        char *target = mount_plan_is_read_only(entry) || entry->kind == MOUNT_WRITABLE
                           ? mount_plan_find_target(entry, path)
                           : NULL;
        if (target)
            strlist_adopt(&targets, target);
    }
    for (size_t i = 0; i < targets.count; i++)
        mount_plan_add(plan, MOUNT_TEXT, targets.items[i], buffer_string(&text));
}

/* Without an overlay they are empty files. This filter has Git take them for what it has. */
static void add_filter(struct mount_plan *plan, const struct strlist *tracked)
{
    AUTO_BUFFER attributes = {0};
    for (size_t i = 0; i < tracked->count; i++)
        if (!strpbrk(tracked->items[i], "\"\\\n"))
            buffer_printf(&attributes, "\"/%s\" filter=redoubt -text\n", tracked->items[i]);
    mount_plan_add(plan, MOUNT_TEXT, "/etc/gitattributes", buffer_string(&attributes));
    mount_plan_add(
        plan, MOUNT_TEXT, "/etc/gitconfig",
        "[filter \"redoubt\"]\nclean = git cat-file blob :0:%f\nrequired\nsmudge = cat\n");
}

static void plan_for_repository(struct mount_plan *plan, const struct spec *spec,
                                const char *dot_git, struct strlist *secrets,
                                struct strlist *tracked)
{
    AUTO_FREE char *folder = git_find_folder(dot_git);
    AUTO_FREE char *top = path_parent(dot_git);
    AUTO_FREE char *config = path_join(folder, "config");
    AUTO_FREE char *index = path_join(folder, "index");
    if (!path_within(folder, spec->project) || masked_paths_covers(spec, folder))
        return;
    clean_config(plan, spec, config, secrets);
    AUTO_BUFFER bytes = {0};
    size_t before = tracked->count;
    strlist_add(&plan->stamped, index);
    git_mark_index(index, top, &spec->hidden, &bytes, tracked);
    if (spec_has_overlay(spec))
        put_stand_in(plan, spec, index, &bytes, tracked->count > before);
}

/* All together */

static int by_length(const void *left, const void *right)
{
    return (int)strlen(*(char *const *)left) - (int)strlen(*(char *const *)right);
}

static uint64_t sum_stamps(const struct strlist *paths)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < paths->count; i++)
        sum += file_version_of_path(paths->items[i]);
    return sum;
}

static void list_secrets(const struct mount_plan *plan, struct spec *spec,
                         struct strlist *repositories)
{
    const struct strlist *suspects = secret_index_suspects(plan->index);
    for (size_t i = 0; i < suspects->count; i++) {
        const char *path = suspects->items[i];
        AUTO_FREE char *folder = path_parent(path);
        if (!strcmp(folder, spec->home) && *basename(path) == '.')
            secrets_add(&spec->hidden, path);
        else if (!strcasecmp(basename(path), ".git"))
            strlist_add(repositories, path);
        else
            secrets_add_suspect(&spec->hidden, path);
    }
}

static int hide_all(struct mount_plan *plan, struct spec *spec, struct error *error)
{
    AUTO_STRLIST repositories = {0};
    AUTO_STRLIST places = {0};
    AUTO_STRLIST tracked = {0};
    uint64_t began = units_date();
    strlist_free(&plan->stamped);
    if (plan->index)
        list_secrets(plan, spec, &repositories);
    for (size_t i = 0; i < spec->hidden.count; i++)
        strlist_adopt(&places, secrets_locate(spec->hidden.items[i]));
    if (places.count)
        qsort(places.items, places.count, sizeof *places.items, by_length);
    for (size_t i = 0; i < places.count; i++) {
        hide(plan, spec, places.items[i]);
        /* The index tells of one that comes to the project by a secret's name. */
        if (!secrets_suspect(basename(places.items[i])) ||
            !path_within(places.items[i], spec->project) || access(places.items[i], F_OK) == 0)
            strlist_add(&plan->stamped, places.items[i]);
    }
    for (size_t i = 0; i < repositories.count; i++)
        plan_for_repository(plan, spec, repositories.items[i], &places, &tracked);
    if (tracked.count && spec->files == FILES_RW)
        add_filter(plan, &tracked);
    pinned_paths_plan(plan, spec);
    plan->stamp = sum_stamps(&plan->stamped);
    for (size_t i = 0; i < plan->stamped.count; i++) {
        struct stat status;
        if (stat(plan->stamped.items[i], &status) == 0 && !S_ISDIR(status.st_mode) &&
            units_nanoseconds(status.st_ctim) + FILE_VERSION_DATE_LAG > began)
            plan->stamp = 0; /* it may have changed while it was read */
    }
    for (size_t i = 0; i < places.count; i++)
        if (hide_other_cases(plan, spec, places.items[i], error) < 0)
            return -EINVAL;
    return 0;
}

int masks_plan(struct mount_plan *plan, struct spec *spec, struct error *error)
{
    if (spec->files != FILES_NONE) {
        plan->index = secret_index_new(spec);
        secrets_add_expected(&spec->hidden, spec->project);
        secrets_add_expected(&spec->hidden, spec->folder);
    }
    return hide_all(plan, spec, error);
}

static uint64_t sum_up(const struct mount_plan *plan)
{
    uint64_t sum = plan->count + plan->whiteouts.count + plan->caseless.count;
    for (size_t i = 0; i < plan->stand_in_count; i++)
        sum += file_version_of(&plan->stand_ins[i].status);
    return sum;
}

int masks_follow(struct mount_plan *plan, struct spec *spec, bool has_new_hidden,
                 struct error *error)
{
    bool has_new_suspects = plan->index && secret_index_follow(plan->index);
    if (!has_new_hidden && !has_new_suspects && plan->stamp == sum_stamps(&plan->stamped))
        return false;
    uint64_t before = sum_up(plan);
    if (hide_all(plan, spec, error) < 0)
        return -EINVAL;
    /* Linux drops a mount when the host replaces the file beneath it. */
    for (size_t i = 0; i < plan->count; i++)
        if (mount_plan_is_mask(&plan->entries[i]) ||
            (plan->entries[i].kind == MOUNT_TEXT &&
             git_config_has_secrets(plan->entries[i].target)))
            return true;
    return sum_up(plan) != before || has_new_suspects;
}

bool masks_cover_shown(struct mount_plan *plan, const struct spec *spec, int overlay)
{
    size_t before = plan->count;
    AUTO_CLOSE int real = open(spec->project, O_PATH | O_CLOEXEC);
    for (size_t i = 0; overlay >= 0 && i < plan->whiteouts.count; i++) {
        const char *path = plan->whiteouts.items[i];
        AUTO_FREE char *target = path_join(spec->project, path);
        const struct mount_entry *cover = mount_plan_find_cover(plan, target);
        struct stat shown;
        struct stat status;
        if (cover->kind == MOUNT_FOLDER && transfer_stat(overlay, path, &shown) &&
            transfer_stat(real, path, &status) &&
            units_nanoseconds(shown.st_ctim) == units_nanoseconds(status.st_ctim))
            add_mask(plan, target);
    }
    return plan->count != before;
}
