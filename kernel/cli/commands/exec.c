/* `redoubt exec`: one run of Python code, or of any command, in a fresh sandbox. */
#include "common/json/jsontree.h"
#include "common/os/path.h"
#include "kernel/cli/command.h"
#include "kernel/oneshot/oneshot.h"
#include "kernel/output/notice.h"
#include "sandbox/policy/backend.h"
#include "sandbox/python/embedded.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_CODE_SIZE (64 * MIB)

enum { OPTION_CODE, OPTION_JSON };

static const struct option OPTIONS[] = {
    [OPTION_CODE] = {"code", 'c', "CODE", "the Python code to run"},
    [OPTION_JSON] = {"json", 0, NULL, "print JSON: stdout, stderr, exit_code, held, limit, usage"},
    {NULL, 0, NULL, NULL},
};

static int read_code(int fd, const char *name, struct buffer *code, struct error *error)
{
    ssize_t count;
    while ((count = buffer_read(code, fd, 64 * KIB)) > 0 ||
           (count == -EAGAIN && poll(&(struct pollfd){fd, POLLIN, 0}, 1, -1) >= 0))
        if (buffer_size(code) > MAX_CODE_SIZE)
            return error_set(error, "%s is larger than %s", name, units_size(MAX_CODE_SIZE).text);
    return count < 0 ? error_errno(error, "cannot read %s", name) : 0;
}

/* A script that the sandbox sees anyway runs where it is, and so finds the modules beside it. */
static bool is_in_view(const char *real, int fd, const struct policy *policy)
{
    AUTO_FREE char *folder = realpath(".", NULL);
    struct stat file;
    struct stat here;
    return policy->files != FILES_NONE && real && folder && path_within(real, folder) &&
           !strstr(real + strlen(folder), "/.") && fstat(fd, &file) == 0 && stat(".", &here) == 0 &&
           S_ISREG(file.st_mode) && file.st_dev == here.st_dev;
}

static int add_script(struct oneshot *run, const char *path, struct buffer *code,
                      struct error *error)
{
    bool is_stdin = !strcmp(path, "-");
    AUTO_CLOSE int fd = is_stdin ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(error, "cannot open %s", path);
    AUTO_FREE char *real = is_stdin ? NULL : realpath(path, NULL);
    if (is_in_view(real, fd, run->policy)) {
        strlist_add(&run->command, real);
        return 0;
    }
    if (read_code(fd, is_stdin ? "the code on stdin" : path, code, error) < 0)
        return -EIO;
    run->code = buffer_slice(code);
    run->code_name = is_stdin ? "stdin.py" : basename(path);
    run->input = is_stdin ? -1 : run->input;
    strlist_adopt(&run->command, alloc_format(EMBEDDED_CODE "/%s", run->code_name));
    if (is_stdin)
        strlist_add(&run->env, "PYTHONPATH=."); /* as `python -` has it */
    return 0;
}

static int list_command(struct oneshot *run, const struct arguments *arguments,
                        struct python *python, struct buffer *code, struct error *error)
{
    const char *text = arguments->values[OPTION_CODE];
    const struct strlist *words = &arguments->words;
    bool is_python = text || words->count;
    if (!is_python && !arguments->rest.count)
        return error_set(
            error, "give a FILE, - for stdin, -c CODE, or -- COMMAND\nSee `redoubt exec --help`.");
    /* Any other command gets the environment too, if there is one. */
    if (backend_find_python(python, &arguments->policy, true, error) < 0 &&
        (is_python || arguments->policy.python))
        return -ENOENT;
    if (is_python)
        strlist_add(&run->command, python->executable);
    if (text) {
        STRLIST_ADD(&run->command, "-c", text);
    } else if (is_python && add_script(run, words->items[0], code, error) < 0) {
        return -EIO;
    }
    strlist_extend(&run->command, &arguments->rest);
    return 0;
}

static void print_json(const struct oneshot_result *result, const char *failure)
{
    json_auto_t *report = json_pack(
        "{s:o, s:o, s:i}", "stdout", jsontree_string(buffer_slice(&result->out)), "stderr",
        jsontree_string(failure ? slice_of(failure) : buffer_slice(&result->err)), "exit_code",
        failure ? ONESHOT_NO_SANDBOX : result->exit_code);
    notice_set_metadata(report, &result->status, result->wall_time);
    json_dumpf(report, stdout, JSON_REAL_PRECISION(9));
    putchar('\n');
}

static void print_notices(struct oneshot_result *result, const struct policy *policy)
{
    AUTO_BUFFER text = {0};
    if (buffer_size(&result->warning))
        log_line("%s", buffer_string(&result->warning));
    notice_append(&result->status, policy, &text);
    fputs(buffer_string(&text), stderr);
}

static int run(struct arguments *arguments, struct error *error)
{
    struct python python = {0};
    AUTO_BUFFER code = {0};
    struct oneshot_result result = {0};
    struct oneshot oneshot = {.policy = &arguments->policy,
                              .python = &python,
                              .folder = ".",
                              .input = STDIN_FILENO,
                              .takes_signals = true,
                              .may_be_pooled = true,
                              .capture = arguments->values[OPTION_JSON] != NULL};
    bool failed = list_command(&oneshot, arguments, &python, &code, error) < 0 ||
                  oneshot_run(&oneshot, &result, error) < 0;
    if (oneshot.capture)
        print_json(&result, failed ? error->text : NULL);
    print_notices(&result, &arguments->policy);
    if (fflush(stdout) != 0 && !failed)
        failed = error_errno(error, "cannot write the result");
    oneshot_result_free(&result);
    strlist_free(&oneshot.command);
    strlist_free(&oneshot.env);
    python_free(&python);
    return failed ? -EIO : result.exit_code;
}

const struct command COMMAND_EXEC = {
    .name = "exec",
    .usage = "[POLICY] [--json] (FILE | - | -c CODE | -- COMMAND) [ARGUMENT...]",
    .summary = "Run Python code, or any command, once in a fresh sandbox.",
    .options = OPTIONS,
    .takes = TAKES_POLICY | TAKES_WORDS | TAKES_CODE,
    .profile = PROFILE_AGENT,
    .failure = ONESHOT_NO_SANDBOX,
    .run = run,
};
