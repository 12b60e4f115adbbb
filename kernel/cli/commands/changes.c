/* `redoubt changes`: the held changes of the current project. */
#include "sandbox/state/changes.h"
#include "kernel/cli/command.h"
#include "sandbox/policy/project.h"
#include "sandbox/state/project_state.h"
#include "sandbox/state/session_dir.h"

enum { OPTION_SESSION };

static const struct option OPTIONS[] = {
    [OPTION_SESSION] = {"session", 0, "NAME", "only this session's, as `list` names it"},
    {NULL, 0, NULL, NULL},
};

static void tidy(const struct strlist *projects)
{
    for (char **pair = projects->items; *pair; pair += 2)
        layer_tidy_all(pair[1], pair[0]);
}

static int list_projects(const char *folder, struct strlist *projects, struct error *error)
{
    AUTO_FREE char *project = project_find(folder);
    AUTO_FREE char *state = state_dir_of_folder(project, error);
    AUTO_FREE char *state_of_folder = state_dir_of_folder(folder, error);
    if (!state || !state_of_folder)
        return -ENOENT;
    project_state_follow_move(state, project, false);
    project_state_follow_move(state_of_folder, folder, false);
    project_state_list(state, project, projects);
    return 0;
}

static int review(struct changes *self, struct error *error)
{
    if (list_projects(self->folder, &self->projects, error) < 0)
        return -ENOENT;
    tidy(&self->projects);
    int result = changes_review(self, error);
    tidy(&self->projects);
    fflush(stdout);
    for (size_t i = 0; i < self->failures.count; i++)
        log_line("%s", self->failures.items[i]);
    if (result == 0 && !self->handled && !self->failures.count)
        log_line("no changes are held for %s%s%s", self->projects.items[0],
                 self->session ? " in session " : "", self->session ? self->session : "");
    return result < 0 ? result : self->failures.count > 0;
}

static int run(struct arguments *arguments, struct error *error)
{
    struct strlist *words = &arguments->words;
    strlist_extend(words, &arguments->rest);
    const char *action = words->count ? words->items[0] : "list";
    if (!changes_has_action(action)) {
        log_line("'%s' is not list, diff, apply or discard", action);
        return EXIT_USAGE;
    }
    for (size_t i = 1; i < words->count; i++)
        if (!*words->items[i])
            return error_set(error, "a PATH is empty");
    AUTO_FREE char *folder = realpath(".", NULL);
    if (!folder)
        return error_errno(error, "cannot find the current folder");
    struct changes changes = {.action = action,
                              .folder = folder,
                              .session = arguments->values[OPTION_SESSION],
                              .out = stdout};
    if (words->count)
        changes.paths = (struct strlist){words->items + 1, words->count - 1};
    int result = review(&changes, error);
    strlist_free(&changes.projects);
    strlist_free(&changes.failures);
    strlist_free(&changes.listed);
    return result;
}

const struct command COMMAND_CHANGES = {
    .name = "changes",
    .usage = "(list | diff | apply | discard) [--session NAME] [PATH...]",
    .summary = "Review the changes to this project that cells made and Redoubt held back.",
    .options = OPTIONS,
    .takes = TAKES_WORDS,
    .run = run,
};
