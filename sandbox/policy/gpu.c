#include "sandbox/policy/gpu.h"

#include "common/os/path.h"

#include <glob.h>

/* The last is that of WSL. */
#define DEVICES "/dev/{nvidia[0-9]*,nvidiactl,nvidia-uvm,nvidia-uvm-tools,nvidia-caps/*,dxg}"
/* CUDA and NVML look whether the modules are loaded, and where the cards are. */
#define FOLDERS                                                                                    \
    "/{sys/{module/nvidia*,bus/pci,devices/pci*,devices/system/memory},run/opengl-driver}"

static void list(const char *pattern, struct strlist *paths)
{
    glob_t matches = {0};
    glob(pattern, GLOB_BRACE, NULL, &matches);
    for (size_t i = 0; i < matches.gl_pathc; i++)
        strlist_add(paths, matches.gl_pathv[i]);
    globfree(&matches);
}

int gpu_show(struct spec *spec, struct error *error)
{
    AUTO_STRLIST folders = {0};
    list(DEVICES, &spec->devices);
    if (!spec->devices.count) {
        error_set(error, "--gpu: there is no /dev/nvidia0");
        return error_advise(error, "See that `nvidia-smi` works here. Docker needs --gpus all.");
    }
    list(FOLDERS, &folders);
    for (size_t i = 0; i < folders.count; i++) {
        AUTO_FREE char *real = path_resolve(folders.items[i]);
        STRLIST_ADD(&spec->mounts, real, folders.items[i], "ro", real);
    }
    spec->gpu = true;
    return 0;
}
