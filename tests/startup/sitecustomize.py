"""Runs as each of the tests' processes starts. A third of a short one's time would go to collecting garbage."""

import atexit
import gc

gc.set_threshold(50_000)
atexit.register(gc.freeze)
