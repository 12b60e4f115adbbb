"""The worker's entry point. init runs this folder with the user's Python."""

import sys

from redoubt_worker.app import main

del sys.path[0]  # this folder; every module of the worker is loaded by now
main()
