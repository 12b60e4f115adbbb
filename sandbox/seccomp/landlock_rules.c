#include "sandbox/seccomp/landlock_rules.h"

#include <linux/landlock.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The versions of Landlock that bring each. Debian 12's headers end with the first. */
enum { WITH_RENAMES = 2, WITH_TRUNCATE, WITH_TCP, WITH_SCOPES = 6 };
#define TRUNCATE (1ULL << 14)
#define BIND_AND_CONNECT 3
#define ABSTRACT_SOCKETS_AND_SIGNALS 3

#define RUN (LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE)
#define OF_FILES (RUN | LANDLOCK_ACCESS_FS_WRITE_FILE | TRUNCATE)

static long find_version(void)
{
    return syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
}

static uint64_t list_handled(void)
{
    return (find_version() >= WITH_TRUNCATE ? 2 * TRUNCATE : TRUNCATE) - 1;
}

bool landlock_rules_work(void)
{
    return find_version() >= WITH_RENAMES;
}

int landlock_rules_new(bool refuses_tcp)
{
    long version = find_version();
    uint64_t handled[] = {list_handled(), refuses_tcp && version >= WITH_TCP ? BIND_AND_CONNECT : 0,
                          version >= WITH_SCOPES ? ABSTRACT_SOCKETS_AND_SIGNALS : 0};
    return (int)syscall(SYS_landlock_create_ruleset, handled, sizeof handled, 0);
}

void landlock_rules_grant(int rules, int place, enum landlock_grant grant)
{
    static const uint64_t rights[] = {
        [GRANT_RUN] = RUN,
        [GRANT_READ] = RUN | LANDLOCK_ACCESS_FS_READ_DIR,
        [GRANT_READ_AND_WRITE] = OF_FILES | LANDLOCK_ACCESS_FS_READ_DIR,
        [GRANT_ALL] = UINT64_MAX,
    };
    struct stat status;
    bool is_folder = fstat(place, &status) == 0 && S_ISDIR(status.st_mode);
    struct landlock_path_beneath_attr rule = {
        rights[grant] & list_handled() & (is_folder ? UINT64_MAX : OF_FILES), place};
    syscall(SYS_landlock_add_rule, rules, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
}

int landlock_rules_enforce(int rules, struct error *error)
{
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        syscall(SYS_landlock_restrict_self, rules, 0) < 0)
        return error_errno(error, "cannot enforce Landlock's rules");
    return 0;
}
