"""Timing for comparisons: the contenders take turns, so that a busy machine slows them alike."""

import time


def seconds(action, repeats=1):
    start = time.perf_counter()
    for _ in range(repeats):
        action()
    return (time.perf_counter() - start) / repeats


def best_in_turns(*measures, rounds=5):
    """The least that each function returns."""
    return [min(results) for results in zip(*([measure() for measure in measures] for _ in range(rounds)))]
