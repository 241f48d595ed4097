"""Which worker gets which job, with made-up times."""

from collections import Counter

import numpy as np

from l2l.training.placement import Job, Placement

LOADING_SECONDS = 8


def simulated(rounds, workers, seconds_of=lambda kind: 0.1):
    """How often each kind was loaded, and how long each round took."""
    placement = Placement()
    loaded = set()
    lengths = []
    for kinds in rounds:
        jobs = [Job(kind, 100) for kind in kinds]
        busy = Counter()
        for job, worker in zip(jobs, placement.assign(jobs, workers), strict=True):
            seconds = seconds_of(job.task) + LOADING_SECONDS * ((worker, job.task) not in loaded)
            loaded.add((worker, job.task))
            placement.record(worker, job, seconds)
            busy[worker] += seconds
        lengths.append(max(busy.values()))
    return Counter(kind for _, kind in loaded), lengths


def shuffled(members, side_by_side, passes):
    random = np.random.default_rng(0)
    return np.concatenate([random.permutation(members) for _ in range(passes)]).reshape(-1, side_by_side).tolist()


def test_each_of_hundreds_of_members_is_loaded_once_and_all_workers_load_at_a_time():
    loads, lengths = simulated(shuffled(240, 8, passes=10), "abcd")
    assert set(loads.values()) == {1}
    assert max(lengths) < 3 * LOADING_SECONDS


def test_a_lone_problem_goes_to_every_worker_at_once():
    _, lengths = simulated([[0] * 8] * 3, "abcd")
    np.testing.assert_allclose(lengths, [8.2, 0.2, 0.2])


def test_a_long_run_pays_for_the_copies_that_even_it_out():
    _, lengths = simulated(shuffled(8, 4, passes=2000), "ab")
    assert np.mean(lengths[10:60]) > 0.22
    assert np.median(lengths[-500:]) == 0.2
    assert np.mean(lengths[-500:]) < 0.22


def test_slow_members_are_weighed_by_their_times():
    _, lengths = simulated([range(4)] * 500, "ab", seconds_of=lambda kind: 0.3 if kind == 0 else 0.1)
    assert abs(lengths[-1] - 0.3) < 1e-9


def test_a_job_with_a_home_stays_there_and_a_lost_worker_s_kinds_move():
    placement = Placement()
    placement.record("a", Job(0, 1), 1.0)
    assert placement.assign([Job(0, 1, "a")] * 4, "ab") == ["a"] * 4
    assert placement.assign([Job(0, 1)], "b") == ["b"]
