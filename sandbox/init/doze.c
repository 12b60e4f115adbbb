#include "sandbox/init/doze.h"

#include "common/frame.h"

#include <signal.h>
#include <sys/ioctl.h>

void doze_begin(struct doze *doze, const struct buffer *unsent, int requests)
{
    int unread = 0;
    if (buffer_size(unsent) || ioctl(requests, FIONREAD, &unread) < 0 || unread)
        return;
    doze->is_on = true;
    kill(-1, SIGSTOP);
}

void doze_note_child(const struct doze *doze, struct buffer *out)
{
    if (doze->is_on)
        frame_append(out, FRAME_STIRRED, true, SLICE(""));
}

void doze_end(struct doze *doze, struct buffer *out)
{
    if (!doze->is_on)
        return;
    frame_append(out, FRAME_STIRRED, false, SLICE(""));
    kill(-1, SIGCONT);
    doze->is_on = false;
}
