#include "sandbox/markup/markup.h"

#include "sandbox/markup/html.h"
#include "sandbox/markup/markdown.h"
#include "sandbox/markup/tex.h"
#include "sandbox/seccomp/syscalls.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_SECONDS 4
#define MAX_MEMORY (2048 * MIB)

enum verdict { VERDICT_NONE = 1, VERDICT_STATIC = 64, VERDICT_ACTIVE };

struct task {
    enum markup_type type;
    struct slice text;
    const struct strlist *hosts;
    bool is_file;
};

static bool carry_out(const struct task *task, struct buffer *out)
{
    AUTO_BUFFER rendered = {0};
    struct slice text = task->text;
    if (task->is_file)
        return html_is_static_file(text, task->type == MARKUP_SVG, task->hosts);
    if (task->type == MARKUP_MARKDOWN) {
        markdown_append_html(text, &rendered);
        text = buffer_slice(&rendered);
    }
    if (html_sanitize(text, task->type == MARKUP_SVG, task->hosts, out))
        return true;
    buffer_set(out, text);
    return false;
}

static enum verdict act_as_child(const struct task *task, int result)
{
    struct error error;
    struct buffer out = {0};
    alarm(MAX_SECONDS);
#ifndef SANITIZED /* whose shadow memory would count */
    setrlimit(RLIMIT_DATA, &(struct rlimit){MAX_MEMORY, MAX_MEMORY});
#endif
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || syscalls_allow_only_writing(result, &error) < 0)
        return VERDICT_NONE;
    bool is_static = carry_out(task, &out);
    bool is_written = buffer_write(&out, result) == 0;
    buffer_free(&out);
    return !is_written ? VERDICT_NONE : is_static ? VERDICT_STATIC : VERDICT_ACTIVE;
}

static enum verdict run_in_child(const struct task *task, struct buffer *out)
{
    AUTO_CLOSE int result = memfd_create("markup", MFD_CLOEXEC);
    pid_t pid = result < 0 || task->text.size > MARKUP_MAX_SIZE ? -1 : fork();
    if (!pid)
        _exit((int)act_as_child(task, result));
    int status;
    if (pid < 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0 || !WIFEXITED(status) ||
        WEXITSTATUS(status) < VERDICT_STATIC || lseek(result, 0, SEEK_SET) < 0)
        return VERDICT_NONE;
    while (buffer_read(out, result, MIB) > 0)
        continue;
    return (enum verdict)WEXITSTATUS(status);
}

bool markup_sanitize(enum markup_type type, struct slice text, const struct strlist *hosts,
                     struct buffer *out)
{
    /* Progress bars send such text many times a second. */
    bool is_text = type == MARKUP_HTML && !slice_contains(text, "<") && !tex_may_be_in_html(text);
    enum verdict verdict =
        is_text ? VERDICT_NONE : run_in_child(&(struct task){type, text, hosts, false}, out);
    if (verdict == VERDICT_NONE)
        buffer_append(out, text);
    return is_text || verdict == VERDICT_STATIC;
}

bool markup_is_static_file(enum markup_type type, struct slice text, const struct strlist *hosts)
{
    AUTO_BUFFER unused = {0};
    return run_in_child(&(struct task){type, text, hosts, true}, &unused) == VERDICT_STATIC;
}
