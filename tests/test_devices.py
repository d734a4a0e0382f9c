import itertools
import time

import pytest
import torch

from hintseg import devices


def test_work_side_by_side_keeps_its_order_and_reads_little_ahead():
    numbers = itertools.count()
    results = devices.side_by_side(lambda number: time.sleep(0.01 * (number % 2 == 0)) or -number, numbers, 2)
    assert list(itertools.islice(results, 5)) == [0, -1, -2, -3, -4]
    results.close()
    assert next(numbers) < 20


def test_a_worker_s_error_is_raised_and_pytorch_gets_its_threads_back():
    threads = torch.get_num_threads()
    with pytest.raises(ZeroDivisionError):
        list(devices.side_by_side(lambda number: 1 / number, [2, 1, 0, 3], 2))
    assert torch.get_num_threads() == threads
