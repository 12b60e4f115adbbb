/* Where a notebook is written: a file that is replaced at a stroke, or a stream. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

struct output_file {
    const char *path; /* as it was given, or NULL if nothing is written */
    int fd;           /* of the folder, or of the stream */
    char *name;       /* in that folder; NULL for a stream */
    mode_t mode;
};

/*
 * Fails now if it cannot be written later, or is the file `input`. Links are followed only here,
 * so no cell can steer the writing. "-" is standard output.
 */
int output_file_open(struct output_file *self, const char *path, const char *input,
                     struct error *error);
int output_file_write(const struct output_file *self, struct buffer *contents, struct error *error);
void output_file_close(struct output_file *self);
