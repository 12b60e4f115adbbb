#include "kernel/runner/hazards.h"

#include <regex.h>

#define NAME(names) "(^|[^[:alnum:]_.])(" names ")($|[^[:alnum:]_])"
/* Words that prose has too count only before what code puts after them. */
#define VALUE(names) "(^|[^[:alnum:]_.])(" names ") *($|[].,:)}[]|if )"
#define CALL(names) "(^|[^[:alnum:]_])(" names ") *[()]"
#define MAGIC(names) "%(" names ")($|[^[:alnum:]_])"

static const struct {
    const char *pattern, *words;
} HAZARDS[] = {
    /* After a rewind the kernel's count goes on, and its history has the failed attempt. */
    {VALUE("In|Out|__|___"), "uses the numbers or the history of executions"},
    {NAME("_[io]h|_i?[0-9]+|_ii|_iii"), "uses the numbers or the history of executions"},
    {"(^|[=(,]) *_i *($|[.)])|execution_count|history_manager",
     "uses the numbers or the history of executions"},
    {MAGIC("hist|history|rerun|recall|rep|macro|save|notebook|tb"),
     "uses the numbers or the history of executions"},
    {CALL("Thread|Timer|start_new_thread|Popen|create_task|ensure_future|call_later|"
          "run_in_executor|setitimer|alarm"),
     "starts work in the background, which cannot be taken back"},
};

const char *hazards_find(struct slice source)
{
    AUTO_FREE char *text = slice_copy(source);
    for (size_t i = 0; i < COUNT_OF(HAZARDS); i++) {
        regex_t compiled;
        if (regcomp(&compiled, HAZARDS[i].pattern, REG_EXTENDED | REG_NOSUB | REG_NEWLINE) != 0)
            return HAZARDS[i].words;
        bool found = regexec(&compiled, text, 0, NULL, 0) == 0;
        regfree(&compiled);
        if (found)
            return HAZARDS[i].words;
    }
    return NULL;
}
