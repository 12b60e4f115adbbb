#include "sandbox/init/stdout_shm.h"

#include "common/frame.h"
#include "common/utf8.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

int stdout_shm_create(struct stdout_shm *shm)
{
    AUTO_CLOSE int fd = memfd_create("stdout", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    /* Sealed, since to shrink it would kill init. */
    if (fd < 0 || ftruncate(fd, STDOUT_SHM_SIZE) < 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) < 0)
        return -errno;
    void *memory = mmap(NULL, STDOUT_SHM_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return -errno;
    *shm = (struct stdout_shm){.memory = memory, .passed = STDOUT_SHM_TEXT};
    return take_fd(&fd);
}

void stdout_shm_open(struct stdout_shm *shm, uint32_t request)
{
    shm->is_open = shm->memory != NULL;
    shm->request = request;
}

static void pass_on(struct stdout_shm *shm, bool in_lines, struct buffer *out)
{
    if (!shm->is_open)
        return;
    const char *start = shm->memory + shm->passed;
    struct slice text = {start, strnlen(start, STDOUT_SHM_SIZE - shm->passed)};
    const char *last = in_lines ? memrchr(text.data, '\n', text.size) : NULL;
    text.size = last ? (size_t)(last + 1 - start) : utf8_whole_size(text);
    if (text.size)
        frame_append(out, FRAME_STDOUT, shm->request, text);
    shm->passed += text.size;
}

void stdout_shm_pass_on(struct stdout_shm *shm, struct buffer *out)
{
    pass_on(shm, true, out);
}

void stdout_shm_close(struct stdout_shm *shm, struct buffer *out)
{
    if (!shm->is_open)
        return;
    pass_on(shm, false, out);
    memset(shm->memory + STDOUT_SHM_TEXT, 0, STDOUT_SHM_SIZE - STDOUT_SHM_TEXT);
    __atomic_store_n(&shm->memory[STDOUT_SHM_TAKEN], 0, __ATOMIC_RELEASE);
    shm->is_open = false;
    shm->passed = STDOUT_SHM_TEXT;
}

void stdout_shm_note_rival(struct stdout_shm *shm)
{
    if (shm->memory)
        shm->memory[STDOUT_SHM_RIVALED] = 1;
}
