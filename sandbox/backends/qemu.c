/* QEMU's microvm machine as the monitor, with KVM where that works and emulation otherwise. */
#include "sandbox/backends/dependencies.h"
#include "sandbox/backends/vmm.h"
#include "sandbox/init/guest_config.h"
#include "sandbox/init/init.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/kvm.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define KVM_DEVICE "/dev/kvm"
#define MAX_PROCESSORS 32
#define MEASURING_MILLISECONDS 20
#define MEASURING_TRIES 8

static const char MACHINE[] =
    "-M microvm,acpi=on,rtc=on -nodefaults -no-user-config -display none -nic none -no-reboot "
    "-serial stdio "
    "-sandbox on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny "
    "-device virtio-serial-device,max_ports=2 "
    "-device virtserialport,chardev=stream,nr=" GUEST_PORT;

/* The oldest model that NumPy's wheels take. With RDRAND, Linux need not wait for entropy. */
static const char EMULATION[] = "-accel tcg,tb-size=128 -cpu Nehalem,+rdrand,-spec-ctrl";

/* With the last, one allocation beyond the machine's memory ends at the limit, as on a host. */
static const char KERNEL_OPTIONS[] =
    "console=ttyS0 loglevel=3 panic=-1 reboot=t cryptomgr.notests random.trust_cpu=on "
    "sysctl.vm.overcommit_memory=1";

/*
 * The first keeps readings of the clock away from an emulated device. QEMU reuses translated code
 * only if it is at the same address. The rest are slow to emulate.
 */
static const char EMULATED_KERNEL_OPTIONS[] =
    "tsc=reliable norandmaps mitigations=off init_on_alloc=0";

int vmm_configure(struct spec *spec, struct error *error)
{
    char *qemu = dependencies_find_program(spec, "qemu-system-x86_64", "qemu-system-x86", error);
    if (!qemu)
        return -ENOENT;
    strlist_adopt(&spec->notes, qemu);
    if (access(KVM_DEVICE, R_OK | W_OK) == 0)
        strlist_add(&spec->devices, KVM_DEVICE);
    return 0;
}

/* Tried in the runtime namespace, since the sandbox's user is not always the caller. */
static bool has_kvm(void)
{
    AUTO_CLOSE int kvm = open(KVM_DEVICE, O_RDWR | O_CLOEXEC);
    AUTO_CLOSE int machine = kvm < 0 ? -1 : ioctl(kvm, KVM_CREATE_VM, 0);
    AUTO_CLOSE int processor = machine < 0 ? -1 : ioctl(machine, KVM_CREATE_VCPU, 0);
    return processor >= 0;
}

static uint64_t read_counter(void)
{
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    return 0; /* the back end is refused there */
#endif
}

struct reading {
    uint64_t ticks, nanoseconds, doubt;
};

/* The best of several, since this process may lose the processor between the two clocks. */
static struct reading read_clocks(void)
{
    struct reading best = {.doubt = UINT64_MAX};
    for (int i = 0; i < MEASURING_TRIES; i++) {
        struct timespec now;
        uint64_t before = read_counter();
        clock_gettime(CLOCK_MONOTONIC, &now);
        uint64_t doubt = read_counter() - before;
        if (doubt < best.doubt)
            best = (struct reading){before + doubt / 2, units_nanoseconds(now), doubt};
    }
    return best;
}

/* An emulated guest has the host's counter, and hangs if it has to find the rate by itself. */
static uint64_t measure_kilohertz(void)
{
    struct reading first = read_clocks();
    poll(NULL, 0, MEASURING_MILLISECONDS);
    struct reading last = read_clocks();
    return (last.ticks - first.ticks) * 1000000 / (last.nanoseconds - first.nanoseconds);
}

static void add_words(struct strlist *command, const char *words)
{
    struct slice word;
    for (struct slice rest = slice_of(words); rest.size && slice_take_until(&rest, ' ', &word);)
        strlist_adopt(command, slice_copy(word));
}

/* Takes over `value`. */
static void add_option(struct strlist *command, const char *name, char *value)
{
    strlist_add(command, name);
    strlist_adopt(command, value);
}

/* The root is made of many mounts, whose inode numbers would clash without the remapping. */
static void add_share(struct strlist *command, const char *tag, const char *path, bool read_only)
{
    add_option(command, "-fsdev",
               alloc_format("local,id=%s,path=%s,security_model=none,multidevs=remap,readonly=%s",
                            tag, path, read_only ? "on" : "off"));
    add_option(command, "-device",
               alloc_format("virtio-9p-device,fsdev=%s,mount_tag=%s", tag, tag));
}

void vmm_list_command(const struct spec *spec, const struct machine *machine,
                      struct strlist *command)
{
    AUTO_BUFFER options = {0};
    strlist_add(command, spec->notes.items[0]);
    add_words(command, MACHINE);
    buffer_printf(&options, "%s", KERNEL_OPTIONS);
    if (has_kvm()) {
        add_words(command, "-accel kvm -cpu host");
        add_option(command, "-smp",
                   alloc_format("%" PRIu64, LESSER(machine->processors, MAX_PROCESSORS)));
    } else {
        add_words(command, EMULATION);
        buffer_printf(&options, " %s tsc_early_khz=%" PRIu64, EMULATED_KERNEL_OPTIONS,
                      measure_kilohertz());
    }
    add_option(command, "-m", alloc_format("%" PRIu64 "M", machine->memory / MIB));
    add_option(command, "-chardev", alloc_format("socket,id=stream,fd=%d", INIT_STREAM_FD));
    add_share(command, GUEST_LIVE_TAG, machine->root, false);
    add_share(command, GUEST_CONSTANT_TAG, machine->root, true);
    add_option(command, "-kernel", alloc_string(machine->kernel));
    add_option(command, "-initrd", alloc_string(machine->initramfs));
    add_option(command, "-append",
               alloc_format("%s -- %s", buffer_string(&options), machine->arguments));
}
