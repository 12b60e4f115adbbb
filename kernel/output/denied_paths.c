#include "kernel/output/denied_paths.h"

#include "kernel/history/effects.h"
#include "sandbox/mounts/denials.h"

#include <limits.h>

static const struct {
    const char *mark;
    enum denial denial;
} MARKS[] = {{"No such file or directory", DENIAL_MISSING},
             {"Read-only file system", DENIAL_WRITE}};

static const char *find(struct slice text, const char *mark)
{
    return text.size ? memmem(text.data, text.size, mark, strlen(mark)) : NULL;
}

static void add(struct strlist *denials, enum denial denial, struct slice path)
{
    AUTO_FREE char *word = alloc_format("%c%.*s", denial, SLICE_ARGS(slice_head(path, PATH_MAX)));
    if (denials->count < DENIALS_MAX && !strlist_contains(denials, word))
        strlist_add(denials, word);
}

/* As in "cat: PATH: ", "ls: cannot access 'PATH': " and "sh: 1: cannot create PATH: ". */
static struct slice find_path_before(struct slice head)
{
    const char *newline = head.size ? memrchr(head.data, '\n', head.size) : NULL;
    struct slice dropped;
    slice_take(&head, newline ? (size_t)(newline + 1 - head.data) : 0, &dropped);
    if (head.size < 3 || memcmp(head.data + head.size - 2, ": ", 2) != 0)
        return SLICE("");
    head.size -= 2;
    bool is_quoted = head.data[head.size - 1] == '\'';
    head.size -= is_quoted;
    const char *start = memrchr(head.data, is_quoted ? '\'' : ' ', head.size);
    slice_take(&head, start ? (size_t)(start + 1 - head.data) : head.size, &dropped);
    return head;
}

void denied_paths_find_in_text(struct strlist *denials, struct slice text)
{
    for (size_t i = 0; i < COUNT_OF(MARKS) && denials->count < DENIALS_MAX; i++) {
        const char *found = find(text, MARKS[i].mark);
        struct slice rest = text;
        struct slice head;
        struct slice path = {0};
        if (!found || !slice_take(&rest, (size_t)(found - text.data), &head) ||
            !slice_skip(&rest, MARKS[i].mark))
            continue;
        if (!slice_skip(&rest, ": '") || !slice_take_until(&rest, '\'', &path))
            path = find_path_before(head);
        if (path.size)
            add(denials, MARKS[i].denial, path);
    }
    if (find(text, "No module named"))
        add(denials, DENIAL_IMPORT, SLICE(""));
}

void denied_paths_find_in_effects(struct strlist *denials, struct slice effects, struct slice error)
{
    for (struct effect effect; effect_take(&effects, &effect);) {
        if (effect.tag != EFFECT_DENIED)
            continue;
        AUTO_FREE char *path = slice_copy(effect.data);
        bool is_blamed = *basename(path) && find(error, basename(path));
        if (slice_equals(effect.key, "written") && is_blamed)
            add(denials, DENIAL_WRITE, effect.data);
        else if (!slice_equals(effect.key, "written"))
            add(denials,
                is_blamed || slice_equals(effect.key, "named") ? DENIAL_MISSING : DENIAL_PROBED,
                effect.data);
    }
}
