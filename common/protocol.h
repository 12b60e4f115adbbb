/*
 * The protocol between the kernel and a sandbox. The build makes the Python module redoubt_protocol
 * from these enums, and kernel/worker/decode.c has the table of what is accepted in which state.
 *
 * A frame is three little-endian 32-bit words (payload size, type, request id) and the payload.
 * A payload "of parts" is a run of byte strings, each after its 32-bit size.
 *
 * The kernel calls the worker with a REQUEST, which ends in a DONE. The worker calls the kernel
 * with a CALL, which ends in a RETURN. A request that is sent `beside` a cell gets a STARTED before
 * the DONE of the last that runs, or else no answer at all.
 */
#pragma once

#define FRAME_MAX_SIZE (256 * MIB)
#define FRAME_MAX_FORKS 48

enum frame_type {
    /* From the kernel. */
    FRAME_REQUEST = 1, /* see below */
    FRAME_RETURN,      /* see enum call_type */
    FRAME_INTERRUPT,
    FRAME_FINISH, /* let the interpreter exit in good order */
    FRAME_INPUT,  /* for a plain command's stdin; empty for its end */
    FRAME_STOP,   /* kill the interpreter, and not its forks */
    FRAME_DROP,   /* kill the fork whose pid is the request id */
    FRAME_WAKE,   /* have that fork start an interpreter, in place of the dead one */
    /*
     * Ends the system call that the interpreter is blocked in, with EINTR. Python only notes a
     * signal, so it would not act on one that has come just before the call, or to another thread.
     * It also has a running cell's interpreter read the requests that have come.
     */
    FRAME_NUDGE,
    FRAME_PROCEED, /* the files are up to date, for a request that `waits`; no other comes first */
    FRAME_DEBUG_SETUP, /* JSON: an epoch, and the debug requests that are in force */
    FRAME_DEBUG,       /* a line for CHILD_DEBUG: the epoch, an id and a debug request */

    /* From the sandbox. */
    FRAME_READY = 16, /* JSON: its share of kernel_info; from a checkpoint or dump, its comms */
    FRAME_STDOUT,     /* text; request 0 stands for the newest */
    FRAME_STDERR,
    FRAME_PUBLISH,      /* parts: message type, metadata, content, binary buffers */
    FRAME_STARTED,      /* it can now be interrupted; the file name of its code, at each change */
    FRAME_AWAITING,     /* the cell is in an await, so comm messages can be handled beside it */
    FRAME_CALL,         /* an enum call_type as a word, then its parts */
    FRAME_DONE,         /* parts: a summary as JSON (struct completion), the reply, effects */
    FRAME_FINGERPRINTS, /* effects, from a background saver, each with its execution's serial */
    FRAME_DEBUGGED,     /* JSON: a "body", and an "event" or a request's "id" and any "failure" */
    /* From its init. */
    FRAME_EXITED,      /* the wait status as a word, then faulthandler's report */
    FRAME_INPUT_TAKEN, /* a plain command has been handed all its input so far */
    FRAME_FORKS,       /* on each change: the pids of the forks, as words */
    FRAME_BOOTED,      /* it runs, within a back end's runtime */
    FRAME_HITS,        /* in a guest: the request id is a mask of the limits hit there */
    FRAME_WOKEN,       /* after a FRAME_WAKE: the new interpreter exists, and can be stopped */
    FRAME_TYPE_END,
};

/*
 * The parts of a REQUEST are: options as JSON (struct request_options), code as a JSON string,
 * effects, and a client's header, parent, metadata, content and buffers. The option "do" says what
 * it is, and so which of those are not empty:
 *
 *   a message's type    the client's message
 *   rerun               the same, the code to run in its place, and the names to leave alone
 *   fork                the real folders; the reply has the pids, or what blocks a checkpoint
 *   variables           none; the reply has the names' short values
 *   open                the session's sources and the lost keys; it begins a restore pass
 *   replay, load, skip  a step: its code, and what it gets and gives
 *   detach              the present state and the keys to keep; it notes the open files while the
 *                       replay overlay is up
 *   close               the keys to keep, those that still wait, and those that are lost
 */

enum call_type {
    /*
     * These block their thread. The RETURN has the request id 0, and is a result: a JSON object
     * with one of "text", "svg" and "error". The text is null where there is no answer.
     */
    CALL_INPUT,  /* the content of an input_request */
    CALL_TOOL,   /* the same, for a function of the client's; see worker/api/tools.py */
    CALL_QUERY,  /* the words of a `%redoubt` that only tells; the names' short values, or {} */
    CALL_REVIEW, /* the action of a `%redoubt changes`, and each path */
    CALL_HOLD, /* {}, in a request to fork that `holds`: all threads stand still until the return */
    /*
     * These suspend a client's request, and have the parts of a DONE. The worker serves others
     * until the RETURN, which has the options, code and effects to go on with. If it has been
     * replaced meanwhile, the new one gets those in a REQUEST. A request that is cancelled gets
     * neither.
     */
    CALL_RESTORE, /* before it runs: the effects are the keys that it reads or lacks */
    CALL_COMMAND, /* it has run up to a `%redoubt` that acts: the reply has "line" and "words" */
    CALL_TYPE_END,
};

/*
 * Effects are a list of facts about keys. Each is three parts: a tag with an optional decimal
 * number, a key, and data. A key is a name of the user's, a result as "Out[3]", a module as "module
 * numpy", or a piece of the process's state such as "os.getcwd()". Journals keep the lower-case
 * tags, which so must keep their meaning.
 */
enum effect_tag {
    EFFECT_READ = 'r',
    /* Writes. The data is a fingerprint. Keys with one number share objects. */
    EFFECT_BOUND = 'b',
    EFFECT_MUTATED = 'm',
    EFFECT_ASSUMED = 'a', /* it may have been mutated, and there is no telling */
    EFFECT_DELETED = 'd',
    EFFECT_STATE = 's',   /* the data is the value, for the worker; none for the default */
    EFFECT_INITIAL = 'q', /* no write: hidden state as an import within the cell had left it */
    EFFECT_GROUPED = 'g', /* no write: only the number counts */
    /*
     * The key is one of a group too large to be listed, whose other keys so get that number too.
     * With any data, they count as EFFECT_ASSUMED.
     */
    EFFECT_WHOLE_GROUP = 'c',
    /* Of a cell that failed. */
    EFFECT_PROMISED = 'p', /* it would have bound this */
    EFFECT_LACKED = 'l',
    EFFECT_WOULD_CHANGE = 'w', /* in what did not run to its end */
    /* The number is that of a file of saved values. */
    EFFECT_SAVED = 'u',
    EFFECT_ANCHOR = 'n', /* the file refers to this key */
    EFFECT_FLAG = 'f',
    EFFECT_ACCESS = 'i', /* to a file or the network */
    EFFECT_FILES = 'j',  /* the key stands for the files that it used, as they were then */
    /* The kernel's own. */
    EFFECT_REVIVED = 'v',      /* it is again as it was before the last clean shutdown */
    EFFECT_CELL_DELETED = 'x', /* the key is a cell's id */
    EFFECT_UNREPEATABLE = 'k', /* the number is 1 + the index of an execution */
    EFFECT_UNDONE = 'z',       /* the same: it is taken back, with all that came after it */
    EFFECT_ORIGIN = 'o',       /* the same: this one has not run, but has taken over its results */
    EFFECT_FINGERPRINT = 'h',  /* the same: what it made of the key has that one, taken later */
    EFFECT_LOST = 'e',         /* the same: for that one's sake; the data is the cause */
    EFFECT_RETRIED = 'y',      /* the key was lost, and waits again */
    EFFECT_SNAPSHOT = 't',     /* the key is its name, and the number an enum snapshot_action */
    /* In requests to the worker, and in its answers. */
    /* The data is a path that was "written", or absent and "probed" or "named". */
    EFFECT_DENIED = 'D',
    EFFECT_REAL = 'R',     /* the data is a folder in which writes take effect at once */
    EFFECT_FRESH = 'F',    /* a step gets the key as this pass has made it */
    EFFECT_BORROWED = 'B', /* as it is in the live namespace */
    EFFECT_ABSENT = 'A',
    EFFECT_LOAD = 'L',
    EFFECT_KEEP = 'K',
    EFFECT_WAITING = 'W',
    EFFECT_SOURCE = 'S',
};

/* The descriptors that the worker has to init. */
enum child_fd {
    CHILD_STDOUT = 1,
    CHILD_STDERR,
    CHILD_REQUESTS, /* the other frames from the kernel; its end asks the interpreter to exit */
    CHILD_RECORDS,  /* everything that the worker says; see below */
    CHILD_ANSWERS,  /* the returns of calls that block, one on each line */
    CHILD_DEBUG,    /* debug requests, which a thread reads while a cell runs */
    CHILD_CRASH,    /* faulthandler's report */
    CHILD_PENDING,  /* an epoll set, ready while bytes wait on the stdout or stderr pipe */
    CHILD_DRAINED,  /* a semaphore, raised once for each RECORD_DRAIN */
    CHILD_SHM,      /* see sandbox/init/stdout_shm.h */
    CHILD_FD_END,
};

/*
 * The worker sends its frames as records. Threads, signal handlers, finalizers and forked children
 * all write to one pipe, with no lock. A record fits in PIPE_BUF, so it arrives whole or not at
 * all. A larger frame is a run of records from one sender, which init joins unless it is abandoned.
 *
 * A record is six little-endian words (RECORD_MAGIC, kind, frame type, request id, sender, size)
 * and that many bytes.
 */
enum record_kind {
    RECORD_WHOLE,
    RECORD_FIRST,
    RECORD_MIDDLE,
    RECORD_LAST,
    RECORD_ABANDON,
    RECORD_DRAIN, /* the sender waits until what is on the stdout and stderr pipes has been sent */
    RECORD_FORK,  /* the "sender" is the pid of a new fork */
    RECORD_RESTORED, /* it is the pid of the interpreter that a checkpoint has started */
    RECORD_OPEN_SHM,
    RECORD_CLOSE_SHM,
    RECORD_KIND_END,
    RECORD_MAGIC = 0x54424452,
};
