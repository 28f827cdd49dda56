import time
from threading import Event, current_thread

import pytest

from gdexp.engine.threads import cores, in_parallel

pytestmark = pytest.mark.skipif(cores() < 2, reason="one core has no helper thread")


def test_no_helper_is_still_at_work_when_the_callers_share_raises():
    caller, helping, started, finished = current_thread(), Event(), [], []

    def work(item):
        if current_thread() is caller:
            assert helping.wait(20)
            raise ZeroDivisionError
        started.append(item)
        helping.set()
        time.sleep(0.05)
        finished.append(item)

    with pytest.raises(ZeroDivisionError):
        in_parallel(work, range(1000))
    assert sorted(finished) == sorted(started)
    assert len(started) < 999


def test_a_helpers_error_reaches_the_caller():
    caller, helping = current_thread(), Event()

    def work(item):
        if current_thread() is not caller:
            helping.set()
            raise ZeroDivisionError
        assert helping.wait(20)

    with pytest.raises(ZeroDivisionError):
        in_parallel(work, range(2))
