/* The images of one result, as content blocks. */
#pragma once

#include "common/json/jsontree.h"

#define IMAGES_MAX_COUNT 4
/* As base64. */
#define IMAGES_MAX_IMAGE_SIZE (1 * MIB)

/* In pixels: what the worker is asked to scale to, and what models refuse to pass. */
#define IMAGES_WANTED_SIDE 2000
#define IMAGES_MAX_SIDE 8000

/* All zeroes is an empty one. */
struct images {
    json_t *blocks; /* an array, or NULL */
    unsigned count;
};

/* `base64` is a JSON string from the sandbox. Appends the words that stand for it in the text. */
void images_add(struct images *images, struct slice base64, struct buffer *caption);
void images_free(struct images *images);
