"""Threads and the cores that they may use."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from l2l._support.cores import keep_off_this_core

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has affinities")


def test_another_thread_loses_one_core_unless_that_is_the_last():
    cores = os.sched_getaffinity(0)
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(threading.get_native_id).result()
        keep_off_this_core([other])
        assert len(cores - os.sched_getaffinity(other)) == (len(cores) > 1)
    assert os.sched_getaffinity(0) == cores
