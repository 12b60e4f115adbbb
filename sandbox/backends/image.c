#include "sandbox/backends/image.h"

#include "sandbox/backends/dependencies.h"
#include "sandbox/policy/environment.h"

#include <jansson.h>
#include <unistd.h>

/* One start builds several specs, and Podman takes a tenth of a second to answer. */
#define MEMORY_TIME (1 * SECOND)

struct image {
    const char *podman, *id;
};

/* The result is the caller's to read until the next call. */
static json_t *inspect(const char *podman, const char *name, struct error *error)
{
    static json_t *answer;
    static char *asked;
    static usec_t time;
    if (!answer || strcmp(asked, name) != 0 || units_now() > time + MEMORY_TIME) {
        AUTO_BUFFER output = {0};
        json_decref(answer);
        free(asked);
        asked = alloc_string(name);
        dependencies_run((const char *[]){podman, "image", "inspect", name, NULL}, &output, error);
        answer = json_loads(buffer_string(&output), 0, NULL);
        time = units_now();
    }
    return json_array_get(answer, 0);
}

static int unpack(const char *folder, const void *context, struct error *error)
{
    const struct image *image = context;
    AUTO_FREE char *archive = alloc_format("%s.tar", folder);
    AUTO_BUFFER created = {0};
    AUTO_BUFFER ignored = {0};
    if (dependencies_run((const char *[]){image->podman, "create", "--pull=never", "--network=none",
                                          image->id, "/", NULL},
                         &created, error) < 0)
        return -EIO;
    struct slice rest = buffer_slice(&created);
    struct slice line = {0};
    slice_take_line(&rest, &line);
    AUTO_FREE char *container = slice_copy(line);
    int result = dependencies_run(
        (const char *[]){image->podman, "export", "--output", archive, container, NULL}, &ignored,
        error);
    dependencies_run((const char *[]){image->podman, "rm", "--volumes", container, NULL}, &ignored,
                     error);
    if (result == 0)
        result = dependencies_run((const char *[]){"tar", "-xf", archive, "-C", folder,
                                                   "--no-same-owner", "--no-same-permissions",
                                                   "--anchored", "--exclude=dev/*", NULL},
                                  &ignored, error);
    unlink(archive);
    return result;
}

int image_configure(struct spec *spec, const struct policy *policy, const char *podman,
                    struct error *error)
{
    const json_t *facts = inspect(podman, policy->image, error);
    struct image image = {podman, json_string_value(json_object_get(facts, "Id"))};
    if (!image.id) {
        AUTO_FREE char *remedy = alloc_format("Run: podman pull %s", policy->image);
        error_set(error, "--image: Podman has no image %s", policy->image);
        return error_advise(error, remedy);
    }
    AUTO_FREE char *name = alloc_format("image-%.32s", image.id);
    if (dependencies_fill(name, false, unpack, &image, error) < 0)
        return error_wrap(error, "cannot unpack the image %s", policy->image);
    free(spec->runtime);
    spec->runtime = dependencies_locate(name, error);
    const json_t *env = json_object_get(json_object_get(facts, "Config"), "Env");
    for (size_t i = 0; i < json_array_size(env); i++)
        if (json_is_string(json_array_get(env, i)))
            environment_add_from_image(spec, json_string_value(json_array_get(env, i)));
    return 0;
}
