/* Copies of real files and folders, put into a layer where the overlay would not do without. */
#pragma once

#include "sandbox/outcome.h"
#include "sandbox/spec.h"
#include "sandbox/workspace/survey.h"

/* Gives an inner file the outer one's contents: in place, to reach code that has it open. */
bool mirror_update(struct survey *survey, const struct spec *spec, struct change *change);

/*
 * While a sandbox is using a folder that it made, its overlay does not look for a real one of that
 * name. This adds the paths in the real `folder` that the overlay fails to show.
 */
void mirror_list_unseen(int real, int overlay, const struct spec *spec, const char *folder,
                        struct strlist *paths);
/* Copies those of them that the sandbox has not deleted, with all that is in them. */
void mirror_add(struct survey *survey, const struct spec *spec, const struct strlist *paths,
                struct outcome *outcome);

/* In a team's folder: makes the folders that the overlay could not copy up to put a file in. */
void mirror_foreign_folders(struct survey *survey, const struct spec *spec);
