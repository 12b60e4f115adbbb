"""What passes between the worker and the kernel; common/protocol.h describes it."""
