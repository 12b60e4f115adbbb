#include "sandbox/policy/project.h"

#include "common/os/path.h"

#include <sys/stat.h>
#include <unistd.h>

const char *const PROJECT_MARKERS[] = {".git", "pyproject.toml", NULL};

static bool find_marker(const char *folder, struct stat *status)
{
    for (const char *const *marker = PROJECT_MARKERS; *marker; marker++) {
        AUTO_FREE char *path = path_join(folder, *marker);
        if (lstat(path, status) == 0)
            return true;
    }
    return false;
}

bool project_has_marker(const char *folder)
{
    struct stat status;
    return find_marker(folder, &status);
}

/* In a folder like /tmp, anyone could have put the marker there. */
static bool is_own(const char *folder, const struct stat *marker)
{
    struct stat status;
    return stat(folder, &status) == 0 && status.st_uid == geteuid() &&
           !(status.st_mode & S_ISVTX) && marker->st_uid == geteuid();
}

char *project_find(const char *folder)
{
    AUTO_FREE char *named_home = path_home();
    AUTO_FREE char *home = path_resolve(named_home ? named_home : "/");
    AUTO_FREE char *path = alloc_string(folder);
    for (struct stat marker; *path && !path_within(home, path); *strrchr(path, '/') = '\0')
        if (find_marker(path, &marker))
            return alloc_string(is_own(path, &marker) ? path : folder);
    return alloc_string(folder);
}

char *project_choose(const struct policy *policy, const char *folder, struct error *error)
{
    if (policy->files == FILES_NONE ||
        (policy->project ? !*policy->project : policy->profile == PROFILE_AGENT))
        return alloc_string(folder);
    if (!policy->project)
        return project_find(folder);
    if (path_within(folder, policy->project))
        return alloc_string(policy->project);
    error_set(error, "--project: the working folder %s is not in %s", folder, policy->project);
    error_advise(error, "Start in that project, or show it with --mount.");
    return NULL;
}
