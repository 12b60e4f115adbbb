#include "worker/preload/settings.h"

#include <sched.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#define MASK_SIZE 8

/* The others are the sandbox's. */
static const int LIMITS[] = {RLIMIT_NOFILE, RLIMIT_STACK, RLIMIT_AS, RLIMIT_DATA};

static struct {
    unsigned long actions[NSIG][4]; /* as Linux has them */
    stack_t alternate_stack;
    struct rlimit limits[sizeof LIMITS / sizeof *LIMITS];
    mode_t umask;
    int priority;
    cpu_set_t processors;
    uint64_t features; /* of the processor, that a program has to ask for */
    uint32_t vector_mode;
    uint16_t float_mode;
} kept;

#ifdef __x86_64__

#define GET_FEATURES 0x1022
#define REQUEST_FEATURE 0x1023
#define TILES 18

static void record_processor(void)
{
    system_call(SYS_arch_prctl, GET_FEATURES, (long)&kept.features, 0, 0, 0, 0);
    __asm__("stmxcsr %0; fnstcw %1" : "=m"(kept.vector_mode), "=m"(kept.float_mode));
}

static void restore_processor(void)
{
    if (kept.features >> TILES & 1)
        system_call(SYS_arch_prctl, REQUEST_FEATURE, TILES, 0, 0, 0, 0);
    __asm__ volatile("ldmxcsr %0; fldcw %1" : : "m"(kept.vector_mode), "m"(kept.float_mode));
}

#else

#define record_processor()
#define restore_processor()

#endif

void settings_record(void)
{
    for (int number = 1; number < NSIG; number++)
        system_call(SYS_rt_sigaction, number, 0, (long)kept.actions[number], MASK_SIZE, 0, 0);
    sigaltstack(NULL, &kept.alternate_stack);
    for (size_t i = 0; i < sizeof LIMITS / sizeof *LIMITS; i++)
        getrlimit(LIMITS[i], &kept.limits[i]);
    umask(kept.umask = umask(0));
    kept.priority = getpriority(PRIO_PROCESS, 0);
    sched_getaffinity(0, sizeof kept.processors, &kept.processors);
    record_processor();
}

void settings_restore(void)
{
    for (int number = 1; number < NSIG; number++)
        system_call(SYS_rt_sigaction, number, (long)kept.actions[number], 0, MASK_SIZE, 0, 0);
    sigaltstack(&kept.alternate_stack, NULL);
    for (size_t i = 0; i < sizeof LIMITS / sizeof *LIMITS; i++)
        setrlimit(LIMITS[i], &kept.limits[i]);
    umask(kept.umask);
    setpriority(PRIO_PROCESS, 0, kept.priority);
    sched_setaffinity(0, sizeof kept.processors, &kept.processors);
    restore_processor();
}
