/* What init and those who start it agree on. */
#pragma once

/* init takes the interpreter's command as its arguments, and the stream on this descriptor. */
#define INIT_STREAM_FD 3
