#include "kernel/context/masking.h"

#include "common/utf8.h"
#include "kernel/output/terminal.h"

#include <ctype.h>
#include <regex.h>

/* Beyond what is shown, so that a secret which is cut in two is still known for one. */
#define MARGIN 200
#define STARS "***"

#define TELLING_WORD                                                                               \
    "(secrets?|passw(or)?ds?|passphrase|pwd|(\\<|_)pass|credentials?|token|auth(orization)?|"      \
    "cookies?|(api|access|private|secret|signing|license|account|encryption|master|ai)[-_]?keys?)"
/* The rest of the name, a closing quote and bracket, a type, and the sign. */
#define GETS "(_[a-z0-9_]*)?['\"]?]?(: *str)? *[:=] *[brf]?"
#define TOKEN "[-a-z0-9_+/=.]"

/* The last group of each is the secret. */
static const char *const PATTERNS[] = {
    TELLING_WORD GETS "'+([^'\n]+)",
    TELLING_WORD GETS "\"+([^\"\n]+)",
    TELLING_WORD GETS "[[({]([^])}\n]*['\"][^])}\n]*)",
    "setdefault\\(['\"][a-z0-9_]*" TELLING_WORD "['\"], *['\"]([^'\"\n]+)",
    /* Without quotes: in a URL, a connection string, %env or a shell's export. */
    "([?&;]|(env|export) +|=[^ ,()'\"]+ +)[a-z0-9_]*" TELLING_WORD "=([^&;'\" \n,()]{6,})",
    "://[^/:@ ]*:([^/@ ]+)@",
    "\\<(bearer|basic) +(" TOKEN "{16,})",
    "\\<(sk-|[sr]k_(live|test)_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|hf_|AKIA|ASIA|AIza|eyJ)"
    "(" TOKEN "{12,})",
    "PRIVATE KEY-----([^'\"]+)",
};

static void hide_matches(const regex_t *pattern, struct buffer *text)
{
    struct buffer masked = {0};
    regmatch_t groups[16];
    const char *rest = buffer_string(text);
    while (regexec(pattern, rest, COUNT_OF(groups), groups, 0) == 0) {
        const regmatch_t *secret = &groups[pattern->re_nsub];
        buffer_append(&masked, (struct slice){rest, (size_t)secret->rm_so});
        buffer_append(&masked, SLICE(STARS));
        rest += secret->rm_eo;
    }
    buffer_append(&masked, slice_of(rest));
    buffer_free(text);
    *text = masked;
}

/* A long word in which letters and digits keep taking turns. */
static bool looks_random(struct slice word)
{
    size_t turns = 0;
    for (size_t i = 1; i < word.size; i++)
        turns += !isdigit((unsigned char)word.data[i]) != !isdigit((unsigned char)word.data[i - 1]);
    return word.size >= 28 && turns >= word.size / 5;
}

static void append_without_random_words(struct buffer *out, const char *text)
{
    while (*text) {
        size_t size = 0;
        while (isalnum((unsigned char)text[size]))
            size++;
        struct slice word = {text, size ? size : 1};
        buffer_append(out, looks_random(word) ? SLICE(STARS) : word);
        text += word.size;
    }
}

static const regex_t *compile_once(void)
{
    static regex_t patterns[COUNT_OF(PATTERNS)];
    static size_t compiled;
    for (; compiled < COUNT_OF(PATTERNS); compiled++)
        regcomp(&patterns[compiled], PATTERNS[compiled], REG_EXTENDED | REG_ICASE);
    return patterns;
}

void masking_append(struct buffer *out, struct slice text, size_t size)
{
    AUTO_BUFFER plain = {0};
    AUTO_BUFFER masked = {0};
    const regex_t *patterns = compile_once();
    terminal_append_plain(&plain, slice_head(text, size + MARGIN));
    for (size_t i = 0; i < COUNT_OF(PATTERNS); i++)
        hide_matches(&patterns[i], &plain);
    append_without_random_words(&masked, buffer_string(&plain));
    struct slice shown = utf8_head(buffer_slice(&masked), size);
    utf8_append_repaired(out, shown);
    if (shown.size < buffer_size(&masked) || text.size > size + MARGIN)
        buffer_append(out, SLICE("..."));
}
