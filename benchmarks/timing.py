"""Timing for comparisons: the contenders take turns, so that a busy machine slows them alike."""

import time


def seconds(action, repeats=1):
    """The mean time of one call."""
    start = time.perf_counter()
    for _ in range(repeats):
        action()
    return (time.perf_counter() - start) / repeats


def best_in_turns(*measures, rounds=5):
    """The least that each function returns, when they are called in turns for some rounds."""
    results = [[] for _ in measures]
    for _ in range(rounds):
        for measure, own_results in zip(measures, results):
            own_results.append(measure())
    return [min(own_results) for own_results in results]
