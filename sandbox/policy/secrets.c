#include "sandbox/policy/secrets.h"

#include "common/os/path.h"
#include "sandbox/policy/git.h"

#include <ctype.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <libgen.h>
#include <sys/stat.h>

/* A key is at the start of its file, or after a few certificates. */
#define SEARCHED_SIZE (64 * KIB)
/* Jupyter keeps a copy of each file that it opens, with this before the suffix. */
#define JUPYTER_COPY "-checkpoint"

/* All patterns are in lower case, and are compared without regard to case. */
static const char *const EXPECTED[] = {
    ".env",
    ".env.local",
    ".env.development",
    ".env.production",
    ".envrc",
    ".netrc",
    ".pgpass",
    ".pypirc",
    ".npmrc",
    ".git-credentials",
    ".ssh",
    ".aws",
    ".azure",
    ".gnupg",
    ".kube",
    ".docker",
    "jupyter_cookie_secret",
    NULL,
};

static const char *const OTHERS[] = {
    ".env[-._~]*",
    "*.env",
    ".flaskenv",
    ".dev.vars",
    ".renviron",
    "secrets.toml",
    /* Private keys. */
    "id_rsa",
    "id_dsa",
    "id_ecdsa",
    "id_ed25519",
    "id_ecdsa_sk",
    "id_ed25519_sk",
    "*.p12",
    "*.pfx",
    "*.ppk",
    "*.jks",
    "*.keystore",
    /* Clouds. */
    ".boto",
    ".s3cfg",
    ".databrickscfg",
    ".oci",
    ".vault-token",
    "kubeconfig",
    "rclone.conf",
    "credentials.json",
    "credentials.db",
    "access_tokens.db",
    "legacy_credentials",
    "application_default_credentials.json",
    "client_secret*.json",
    "service?account*.json",
    "kaggle.json",
    /* The keys of other kernels and servers, where Jupyter's runtime folder is in the project. */
    "kernel-*.json",
    "jpserver-*",
    NULL,
};

/* These are secrets only with one of the marks in them. The last is how Google names a key. */
static const char *const DOUBTFUL[] = {
    "*.pem",
    "*.key",
    "*.p8",
    "*_rsa",
    "id_*",
    "*_ed25519",
    "*_key",
    "credentials",
    "*key*.json",
    "*cred*.json",
    "*secret*.json",
    "*account*.json",
    "*-????????????.json",
    NULL,
};
static const char *const MARKS[] = {"PRIVATE KEY-----", "aws_secret_access_key",
                                    "\"refresh_token\"", NULL};

/* Most names fail on their first or last letter, which spares a large folder the full match. */
static bool matches(const char *const *patterns, const char *name)
{
    const char *copy = strstr(name, JUPYTER_COPY);
    AUTO_FREE char *original =
        copy ? alloc_format("%.*s%s", (int)(copy - name), name, copy + strlen(JUPYTER_COPY)) : NULL;
    name = original ? original : name;
    size_t size = strlen(name);
    int first = tolower((unsigned char)name[0]);
    int last = size ? tolower((unsigned char)name[size - 1]) : 0;
    for (; *patterns; patterns++) {
        const char *pattern = *patterns;
        if ((*pattern == '*' ? pattern[strlen(pattern) - 1] == last : *pattern == first) &&
            fnmatch(pattern, name, FNM_CASEFOLD) == 0)
            return true;
    }
    return false;
}

static bool is_named_so(const char *name)
{
    return matches(EXPECTED, name) || matches(OTHERS, name);
}

static bool has_mark(const char *path)
{
    AUTO_CLOSE int file = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    AUTO_BUFFER text = {0};
    struct stat status;
    if (file < 0 || fstat(file, &status) < 0 || !S_ISREG(status.st_mode) ||
        buffer_read(&text, file, SEARCHED_SIZE) <= 0)
        return false;
    for (const char *const *mark = MARKS; *mark; mark++)
        if (memmem(buffer_slice(&text).data, buffer_size(&text), *mark, strlen(*mark)))
            return true;
    return false;
}

static bool is_secret(const char *path)
{
    const char *name = strrchr(path, '/') + 1;
    return is_named_so(name) || (matches(DOUBTFUL, name) && has_mark(path));
}

bool secrets_suspect(const char *name)
{
    return is_named_so(name) || matches(DOUBTFUL, name) || !strcasecmp(name, ".streamlit") ||
           !strcasecmp(name, ".git");
}

void secrets_add_suspect(struct strlist *hidden, const char *path)
{
    /* That folder may be a link, which no search follows. */
    AUTO_FREE char *inner = alloc_format("%s/secrets.toml", path);
    if (!strcasecmp(strrchr(path, '/'), "/.streamlit"))
        secrets_add(hidden, inner);
    else if (is_secret(path))
        secrets_add(hidden, path);
}

void secrets_add_expected(struct strlist *hidden, const char *folder)
{
    for (const char *const *name = EXPECTED; *name; name++) {
        AUTO_FREE char *path = path_join(folder, *name);
        secrets_add(hidden, path);
    }
}

bool secrets_include(const char *project, const char *home, const char *path)
{
    if (!path_within(path, project))
        return false;
    if (path_within(home, project) && path_within(path, home) && *path_beneath(path, home) == '.')
        return true;
    AUTO_FREE char *rest = alloc_string(path);
    for (size_t top = strlen(project); strlen(rest) > top; *strrchr(rest, '/') = '\0')
        if (is_secret(rest))
            return true;
    return git_config_has_secrets(path);
}

void secrets_describe(struct buffer *out)
{
    const char *const *const tables[] = {EXPECTED, OTHERS, DOUBTFUL};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const char *const *pattern = tables[i]; *pattern; pattern++)
            buffer_printf(out, "%s ", *pattern);
}

char *secrets_locate(const char *path)
{
    AUTO_FREE char *for_folder = path_absolute(path);
    AUTO_FREE char *for_name = path_absolute(path);
    AUTO_FREE char *folder = path_resolve(dirname(for_folder));
    AUTO_FREE char *joined = alloc_format("%s/%s", folder, basename(for_name));
    return path_normal(joined);
}

void secrets_add(struct strlist *hidden, const char *path)
{
    AUTO_FREE char *absolute = path_absolute(path);
    AUTO_FREE char *real = path_resolve(absolute);
    AUTO_FREE char *located = strcmp(real, absolute) ? secrets_locate(path) : path_normal(real);
    const char *const forms[] = {absolute, located, real};
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        strlist_add_once(hidden, forms[i]);
}
