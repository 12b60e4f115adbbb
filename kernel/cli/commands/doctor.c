/* `redoubt doctor`: what holds on this machine, and the remedy for what does not. */
#include "common/embed.h"
#include "common/json/jsontree.h"
#include "common/os/program.h"
#include "kernel/cli/command.h"
#include "kernel/oneshot/diagnostics.h"

#include <stdio.h>

EMBED(profile, "packaging/apparmor.profile")

#define PATH_IN_PROFILE "/usr/bin/redoubt"

enum { OPTION_JSON, OPTION_APPARMOR };

static const struct option OPTIONS[] = {
    [OPTION_JSON] = {"json", 0, NULL, "print the findings as JSON"},
    [OPTION_APPARMOR] = {"apparmor", 0, NULL, "only print an AppArmor profile for this program"},
    {NULL, 0, NULL, NULL},
};

static const char *const STATUSES[] = {"ok", "weak", "failed", "untried"};

struct doctor {
    json_t *checks; /* NULL if they are printed as they come */
    struct strlist remedies;
    bool failed;
};

static void on_finding(void *context, const struct finding *finding)
{
    struct doctor *self = context;
    self->failed |= finding->status == FINDING_FAILED;
    if (self->checks) {
        json_array_append_new(
            self->checks,
            json_pack("{s:s, s:b, s:s, s:o, s:o}", "name", finding->name, "ok",
                      finding->status <= FINDING_WEAK, "status", STATUSES[finding->status],
                      "detail", jsontree_string(slice_of(finding->detail)), "remedy",
                      finding->remedy ? jsontree_string(slice_of(finding->remedy)) : json_null()));
        return;
    }
    printf("%-8s %-11s %s\n", STATUSES[finding->status], finding->name, finding->detail);
    fflush(stdout);
    if (finding->remedy && !strlist_contains(&self->remedies, finding->remedy))
        strlist_add(&self->remedies, finding->remedy);
}

static int print_profile(struct error *error)
{
    AUTO_FREE char *program = program_find(PROGRAM_NAME);
    AUTO_FREE char *profile = slice_copy(embedded_profile());
    char *place = strstr(profile, PATH_IN_PROFILE);
    if (!place || strpbrk(program, "\"\\\n*?[]{}^@"))
        return error_set(error, "AppArmor would take %s for a pattern; move the program", program);
    printf("%.*s%s%s", (int)(place - profile), profile, program, place + strlen(PATH_IN_PROFILE));
    return EXIT_SUCCESS;
}

static int run(struct arguments *arguments, struct error *error)
{
    if (arguments->values[OPTION_APPARMOR])
        return print_profile(error);
    struct doctor self = {.checks = arguments->values[OPTION_JSON] ? json_array() : NULL};
    diagnostics_run(&arguments->policy, on_finding, &self);
    for (size_t i = 0; i < self.remedies.count; i++)
        printf("\nRemedy: %s\n", self.remedies.items[i]);
    strlist_free(&self.remedies);
    if (self.checks) {
        json_auto_t *report = json_pack("{s:b, s:o}", "ok", !self.failed, "checks", self.checks);
        json_dumpf(report, stdout, JSON_INDENT(2));
        putchar('\n');
    }
    return self.failed;
}

const struct command COMMAND_DOCTOR = {
    .name = "doctor",
    .usage = "[--json] [--python PATH]",
    .summary = "Try each protection here, and name the remedy for each that fails.",
    .options = OPTIONS,
    .takes = TAKES_POLICY,
    .run = run,
};
