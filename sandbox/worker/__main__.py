"""The worker's entry point. init runs this folder with the user's Python."""

import gc
import sys

gc.disable()  # until the shell has started, which makes little garbage

from redoubt_worker.app import main  # noqa: E402

del sys.path[0]  # this folder; every module of the worker is loaded by now
main()
