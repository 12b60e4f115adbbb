/* What the owner of a sandbox has the trusted side do between requests. */
#pragma once

enum sandbox_step {
    STEP_REFRESH, /* before one: let it see what the host has changed */
    STEP_SETTLE,  /* after one: publish or hold what it has written, and report on the limits */
    STEP_HOLD,    /* the same after a death that the sandbox outlives: nothing is published */
    /* While the shield is up the network is closed, and writes are undone when it comes down. */
    STEP_RAISE_SHIELD,
    STEP_LOWER_SHIELD,
};
