#include "kernel/runner/progress.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define ERASE_LINE "\r\033[K"

static const char BAR[] = "##############################";

static void draw(void *context)
{
    struct progress *self = context;
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    unsigned seconds = (unsigned)((units_now() - self->began) / SECOND);
    int filled = (int)(strlen(BAR) * self->done / GREATER(self->total, 1));
    AUTO_FREE char *line = alloc_format("%zu/%zu cells %u:%02u [%-*.*s]", self->done, self->total,
                                        seconds / 60, seconds % 60, (int)strlen(BAR), filled, BAR);
    /* A line that wraps could not be erased. */
    fprintf(stderr, ERASE_LINE "%.*s", window.ws_col ? window.ws_col - 1 : (int)strlen(line), line);
    loop_start_timer(self->loop, &self->tick, SECOND);
}

void progress_init(struct progress *self, struct loop *loop)
{
    const char *kind = getenv("TERM");
    bool can_draw = isatty(STDERR_FILENO) && !(kind && !strcmp(kind, "dumb"));
    *self = (struct progress){.loop = can_draw ? loop : NULL,
                              .tick = {.callback = draw, .context = self},
                              .began = units_now()};
}

void progress_show(struct progress *self, size_t done, size_t total)
{
    self->done = done;
    self->total = total;
    if (self->loop)
        draw(self);
}

void progress_hide(struct progress *self)
{
    if (!self->tick.running)
        return;
    loop_stop_timer(self->loop, &self->tick);
    fputs(ERASE_LINE, stderr);
}
