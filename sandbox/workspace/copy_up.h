/* Copies of lower files and folders, put into a layer where the overlay would not do without. */
#pragma once

#include "sandbox/control/status_report.h"
#include "sandbox/layers/scan.h"
#include "sandbox/workspace/overlay.h"

/* Gives an upper file the lower one's contents: in place, to reach code that has it open. */
bool copy_up_update(struct scan *scan, const struct spec *spec, struct change *change);

/*
 * While a sandbox is using a folder, its overlay does not look for that folder in further layers.
 * This adds the paths in the real `folder` that it may fail to show for that reason.
 */
void copy_up_list_unseen(const struct scan *scan, const struct overlay *overlay, const char *folder,
                         struct strlist *paths);
/* Copies each of them that the overlay does not show as it is beneath the layer. */
void copy_up_show(struct scan *scan, const struct spec *spec, const struct overlay *overlay,
                  const struct strlist *paths, struct status_report *status);

/* In a team's folder: makes the folders that the overlay could not copy up to put a file in. */
void copy_up_foreign_folders(struct scan *scan, const struct spec *spec);
