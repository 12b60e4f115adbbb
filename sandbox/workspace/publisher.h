/*
 * Passes a layer's fresh changes on: data files go to the real folder, and the rest is held. The
 * files of one dataset all go the same way, so that the real folder never mixes two versions.
 */
#pragma once

#include "sandbox/control/status_report.h"
#include "sandbox/layers/held.h"

enum publishing {
    PUBLISH_NONE,
    PUBLISH_CLOSED, /* after a death: only the files that their writers had closed */
    PUBLISH_ALL,
};

struct publisher {
    struct scan *scan; /* its lower is the held changes on top of the real folder */
    struct held *held;
    const struct spec *spec; /* NULL where there is no sandbox; nothing is published then */
    enum publishing publishing;
    bool is_last;   /* nothing writes to the layer any more, so its files need not be copied */
    bool is_staged; /* an undo has made the layer, of hard links to earlier versions */
    struct strlist *mapped; /* see change_filter.h */
    struct status_report *status;
};

/* Returns false if a change could be neither published nor held. That one stays fresh. */
bool publisher_flush(const struct publisher *publisher);
