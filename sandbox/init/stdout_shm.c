#include "sandbox/init/stdout_shm.h"

#include "common/frame.h"
#include "common/utf8.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int tray_create(struct tray *tray)
{
    AUTO_CLOSE int fd = memfd_create("tray", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    /* Sealed, since to shrink it would kill init. */
    if (fd < 0 || ftruncate(fd, TRAY_SIZE) < 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) < 0)
        return -errno;
    void *memory = mmap(NULL, TRAY_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return -errno;
    *tray = (struct tray){.memory = memory, .passed = TRAY_TEXT};
    return take_fd(&fd);
}

void tray_open(struct tray *tray, uint32_t request)
{
    tray->is_open = tray->memory != NULL;
    tray->request = request;
}

static void pass_on(struct tray *tray, bool in_lines, struct buffer *out)
{
    if (!tray->is_open)
        return;
    const char *start = tray->memory + tray->passed;
    struct slice text = {start, strnlen(start, TRAY_SIZE - tray->passed)};
    const char *last = in_lines ? memrchr(text.data, '\n', text.size) : NULL;
    text.size = last ? (size_t)(last + 1 - start) : utf8_whole_size(text);
    if (text.size)
        frame_append(out, FRAME_STDOUT, tray->request, text);
    tray->passed += text.size;
}

void tray_pass_on(struct tray *tray, struct buffer *out)
{
    pass_on(tray, true, out);
}

void tray_close(struct tray *tray, struct buffer *out)
{
    if (!tray->is_open)
        return;
    pass_on(tray, false, out);
    memset(tray->memory + TRAY_TEXT, 0, TRAY_SIZE - TRAY_TEXT);
    __atomic_store_n(&tray->memory[TRAY_TAKEN], 0, __ATOMIC_RELEASE);
    tray->is_open = false;
    tray->passed = TRAY_TEXT;
}

void tray_note_rival(struct tray *tray)
{
    if (tray->memory)
        tray->memory[TRAY_RIVALED] = 1;
}
