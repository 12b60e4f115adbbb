"""The worker's entry point. init runs this folder with the user's Python."""

import gc
import importlib
import sys

gc.disable()  # until the shell has started, which makes little garbage

main = importlib.import_module("redoubt_worker.app").main

del sys.path[0]  # this folder; every module of the worker is loaded by now
main()
