#include "sandbox/policy/config.h"

#include "common/os/path.h"
#include "sandbox/policy/backend.h"

#include <iconv.h>
#include <jansson.h>

#define MAX_SIZE (1 * MIB)

char *config_folder(void)
{
    AUTO_FREE char *base = path_xdg("XDG_CONFIG_HOME", ".config");
    return base ? alloc_format("%s/redoubt", base) : NULL;
}

/* Editors on Windows put a byte order mark first, and PowerShell writes UTF-16. */
static char *decode(struct slice bytes, struct error *error)
{
    struct slice mark = slice_head(bytes, 2);
    bool wide = slice_equals(mark, "\xff\xfe") || slice_equals(mark, "\xfe\xff");
    if (slice_equals(slice_head(bytes, 3), "\xef\xbb\xbf"))
        slice_take(&bytes, 3, &mark);
    size_t room = 2 * bytes.size;
    char *text = alloc_zeroed(room + 1);
    char *in = (char *)bytes.data;
    char *out = text;
    iconv_t converter = iconv_open("UTF-8", wide ? "UTF-16" : "UTF-8");
    bool opened = (intptr_t)converter != -1;
    if (!opened || iconv(converter, &in, &bytes.size, &out, &room) == (size_t)-1 ||
        strlen(text) != (size_t)(out - text)) {
        error_set(error, "it is not text in UTF-8");
        alloc_free_at(&text);
    }
    if (opened)
        iconv_close(converter);
    return text;
}

static int add_value(const char *name, const json_t *value, struct strlist *assignments,
                     struct error *error)
{
    const char *text = json_string_value(value);
    if (json_is_boolean(value) && !policy_find_setting(slice_of(name))->value_name)
        text = json_is_true(value) ? "on" : "off";
    if (!text && !json_is_number(value))
        return error_set(error, "\"%s\" must be a string or a number", name);
    /* A relative path would let the working folder decide what is run or mounted. */
    bool is_path = !strcmp(name, "mount") ||
                   (slice_is_among(slice_of(name), "project ipython-dir") &&
                    (!text || strcmp(text, "none") != 0)) ||
                   (text && !strcmp(name, "python") && strchr(text, '/'));
    if (is_path && (!text || (text[0] != '/' && text[0] != '~')))
        return error_set(error, "\"%s\" needs a path that starts with / or ~/", name);
    strlist_adopt(assignments, text ? alloc_format("%s=%s", name, text)
                                    : alloc_format("%s=%.15g", name, json_number_value(value)));
    return 0;
}

static int add_member(const char *key, const json_t *value, struct strlist *assignments,
                      struct error *error)
{
    AUTO_FREE char *name = alloc_string(key);
    for (char *underscore; (underscore = strchr(name, '_'));)
        *underscore = '-';
    const struct policy_setting *setting = policy_find_setting(slice_of(name));
    if (!setting)
        return error_set(
            error, "\"%s\" is no setting; the keys are the policy's flags, like \"timeout\"", key);
    if (!json_is_array(value) || !setting->repeatable)
        return add_value(name, value, assignments, error);
    int result = 0;
    for (size_t i = 0; result == 0 && i < json_array_size(value); i++)
        result = add_value(name, json_array_get(value, i), assignments, error);
    return result;
}

static int add_members(json_t *settings, struct strlist *assignments, struct error *error)
{
    const char *key;
    json_t *value;
    json_object_foreach (settings, key, value)
        if (add_member(key, value, assignments, error) < 0)
            return -EINVAL;
    return 0;
}

static char *resolve_project(const char *key)
{
    AUTO_FREE char *expanded = path_expand(key);
    AUTO_FREE char *normal = path_normal(expanded);
    return path_resolve(normal);
}

static int check_projects(json_t *projects, struct error *error)
{
    const char *key;
    json_t *value;
    if (!json_is_object(projects))
        return error_set(error,
                         "it must map paths to flags, like {\"~/work\": {\"memory\": \"8G\"}}");
    json_object_foreach (projects, key, value) {
        AUTO_STRLIST unused = {0};
        if (key[0] != '/' && !path_within(key, "~"))
            return error_set(error, "\"%s\" needs to be a path that starts with / or ~/", key);
        if (!json_is_object(value))
            return error_set(error, "\"%s\" must have an object of flags", key);
        if (add_members(value, &unused, error) < 0)
            return error_wrap(error, "\"%s\"", key);
    }
    return 0;
}

/* The outer ones first, so that the nearest wins. */
static void add_projects(json_t *projects, const char *folder, struct strlist *assignments)
{
    AUTO_FREE char *parent = path_parent(folder);
    const char *key;
    json_t *value;
    if (*folder)
        add_projects(projects, parent, assignments);
    json_object_foreach (projects, key, value) {
        AUTO_FREE char *path = resolve_project(key);
        if (!strcmp(path, *folder ? folder : "/"))
            add_members(value, assignments, ERROR_IGNORED);
    }
}

static int parse(struct slice bytes, const char *folder, struct strlist *assignments,
                 struct error *error)
{
    AUTO_FREE char *text = decode(bytes, error);
    if (!text)
        return -EINVAL;
    if (!text[strspn(text, " \t\r\n")])
        return 0;
    json_error_t problem;
    json_auto_t *settings = json_loads(text, JSON_REJECT_DUPLICATES, &problem);
    if (!settings)
        return error_set(error, "line %d, column %d: %s", problem.line, problem.column,
                         problem.text);
    if (!json_is_object(settings))
        return error_set(error, "it must hold one JSON object, like {\"timeout\": \"10m\"}");
    json_auto_t *projects = json_incref(json_object_get(settings, "projects"));
    json_object_del(settings, "projects");
    if (add_members(settings, assignments, error) < 0)
        return -EINVAL;
    if (!projects)
        return 0;
    if (check_projects(projects, error) < 0)
        return error_wrap(error, "\"projects\"");
    AUTO_FREE char *real = path_resolve(folder);
    add_projects(projects, strcmp(real, "/") != 0 ? real : "", assignments);
    return 0;
}

static int read_file(const char *path, const char *folder, struct strlist *assignments,
                     struct error *error)
{
    AUTO_BUFFER bytes = {0};
    int result = path_read(path, MAX_SIZE, &bytes, error);
    if (result < 0)
        return result == -ENOENT || result == -ENOTDIR ? 0 : result;
    return parse(buffer_slice(&bytes), folder, assignments, error) < 0
               ? error_wrap(error, "%s", path)
               : 0;
}

/* `path` is the file that they come from, or NULL for flags. */
static int apply_all(struct policy *policy, const struct strlist *assignments, const char *path,
                     struct error *error)
{
    for (size_t i = 0; i < assignments->count; i++) {
        const char *item = assignments->items[i];
        int size = (int)strcspn(item, "=");
        if (policy_apply(policy, item, error) < 0)
            return path ? error_wrap(error, "%s: \"%.*s\"", path, size, item)
                        : error_wrap(error, "--%.*s", size, item);
    }
    return 0;
}

/* `policy` is started already, with the profile that holds unless they name another. */
static int apply_both(struct policy *policy, const struct strlist *stored, const char *path,
                      const struct strlist *flags, struct error *error)
{
    /* Twice if they name another profile or back end, since its values lie beneath all others. */
    for (;;) {
        enum profile profile = policy->profile;
        unsigned backend = policy->backend;
        if (apply_all(policy, stored, path, error) < 0 || apply_all(policy, flags, NULL, error) < 0)
            return -EINVAL;
        if (policy->profile == profile && policy->backend == backend)
            return 0;
        profile = policy->profile;
        backend = policy->backend;
        policy_free(policy);
        policy_init(policy, profile, policy->backends, backend);
    }
}

/* Whether the back end would not refuse the same if the file lacked the setting that it names. */
static bool is_files_fault(const struct error *refusal, enum profile profile,
                           const struct backend *const *backends, const struct strlist *stored,
                           const struct strlist *flags)
{
    AUTO_FREE char *flag = slice_copy((struct slice){refusal->text, strcspn(refusal->text, ": ")});
    AUTO_STRLIST others = {0};
    for (size_t i = 0; i < stored->count; i++) {
        const char *item = stored->items[i];
        AUTO_FREE char *its_flag = alloc_format("--%.*s", (int)strcspn(item, "="), item);
        if (strcmp(its_flag, flag) != 0)
            strlist_add(&others, item);
    }
    CLEANUP(policy_free) struct policy without;
    struct error then;
    policy_init(&without, profile, backends, 0);
    return apply_both(&without, &others, NULL, flags, &then) == 0 &&
           (backend_check(&without, &then) == 0 || strcmp(then.text, refusal->text) != 0);
}

int config_resolve(struct policy *policy, enum profile profile,
                   const struct backend *const *backends, const char *folder,
                   const struct strlist *flags, struct error *error)
{
    AUTO_FREE char *config = config_folder();
    AUTO_FREE char *path = config ? alloc_format("%s/config.json", config) : NULL;
    AUTO_STRLIST stored = {0};
    policy_init(policy, profile, backends, 0);
    if ((path && read_file(path, folder, &stored, error) < 0) ||
        apply_both(policy, &stored, path, flags, error) < 0)
        return -EINVAL;
    if (backend_check(policy, error) == 0)
        return 0;
    return is_files_fault(error, profile, backends, &stored, flags) ? error_wrap(error, "%s", path)
                                                                    : -EINVAL;
}
