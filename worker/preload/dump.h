/*
 * A dump is the worker's memory as a file, from which a fork of the session starts.
 *
 * A process can only move into namespaces beneath its own, where its parent could still see, signal
 * and read it, and would hold capabilities on the way. So a fork is a new process in a new sandbox,
 * which replaces its memory with private mappings of the dump. All forks share the dump's pages.
 *
 * The file has a header, the regions, their paths, the stored pages, and DUMP_MAGIC once more. The
 * launcher adds a long hole, since a mapping of it may be made to grow.
 *
 * A fork's own dump leaves out the pages that it still has from its base, and maps them from there.
 * The base is the larger of the one or two dumps that the fork has started from; the launcher goes
 * by the same rule.
 */
#pragma once

#include "worker/preload/memory_map.h"

#include <sys/prctl.h>

#define DUMP_MAGIC UINT64_C(0x31706d7564746272)
#define DUMP_PAGE_SIZE 4096
/* What Linux allows a process by default. */
#define DUMP_MAX_REGIONS 60000
#define DUMP_MAX_PATHS_SIZE (4 << 20)

enum region_kind {
    REGION_EMPTY,
    REGION_WIPED,
    REGION_SHARED, /* the checkpoint's plan says what goes there */
    REGION_OUTPUT, /* the buffer that is shared with init */
    REGION_SYSTEM, /* Linux's own code and data */
    REGION_FILE,   /* of one that every sandbox has, or of the base */
    /* These are stored, in this order. */
    REGION_COPIED_FILE,
    REGION_STACK,
    REGION_ANONYMOUS,
    REGION_KIND_END,
};

struct region {
    uint64_t start, size;
    uint64_t offset; /* in its file, or in the dump */
    uint32_t kind;
    int32_t protection;
    uint32_t is_unreserved;
    /* Of its file. */
    uint32_t path; /* where that is among the paths */
    uint64_t inode;
    int64_t date;
};

struct dump_header {
    uint64_t magic;
    uint64_t region_count, paths_size;
    uint64_t anonymous_from, end; /* offsets */
    char boot[64], program[PATH_MAX];
    struct prctl_mm_map layout;
    uint64_t vector[128]; /* the auxiliary one */
    uint64_t tls, stack;
    /* On that stack, once the memory is in place. `scratch` is the mapping that has done that. */
    void (*resume)(void *scratch, size_t scratch_size);
};

/* Linux's own areas, which a process can move but not make. */
bool dump_is_system_area(const struct area *area);
/* Fills in what has to be the same where a dump is loaded. */
void dump_identify(struct dump_header *header);

/*
 * While the other threads are stopped: lists the regions. Returns a negative errno or 0. Without a
 * checkpoint's plan, a shared mapping of a read-only file becomes a private one.
 */
int dump_plan(bool with_plan, void *stack, void (*resume)(void *scratch, size_t scratch_size));
/* Whether the plan has that many shared mappings, apart from init's. */
bool dump_has_shared(size_t count);
/* Writes it to a pipe that does not block. It gives up once `cancel` can be read. */
void dump_write(int pipe, int cancel);

/* In a process that has come from one: notes which files it has. A template is no base. */
void dump_note_loaded(bool is_template);
/* The status of the base if the area is mapped from that, or else NULL. */
const struct stat *dump_find_base(const struct area *area);
/* Whether the area is memory that came from no file, and that is now mapped from a dump. */
bool dump_holds_anonymous(const struct area *area);
/* Gives those parts of the range new, empty pages, as a discard of anonymous memory would. */
void dump_discard(void *start, size_t size);
