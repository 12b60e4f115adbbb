/* The images of one result, as content blocks. */
#pragma once

#include "common/buffer.h"

#define GALLERY_MAX_COUNT 4
/* As base64. */
#define GALLERY_MAX_IMAGE_SIZE (1 * MIB)

/* All zeroes is an empty one. */
struct gallery {
    struct buffer blocks; /* each after a comma */
    unsigned count;
};

/* `base64` is a JSON string from the sandbox. Appends the words that stand for it in the text. */
void gallery_add(struct gallery *gallery, struct slice base64, struct buffer *caption);
void gallery_free(struct gallery *gallery);
