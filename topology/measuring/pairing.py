"""Ways to pair things off, so that each is in at most one pair of a round."""

from collections.abc import Sequence
from typing import TypeVar

_T = TypeVar("_T")


def round_robin(players: Sequence[_T]) -> list[list[tuple[_T, _T]]]:
    """Rounds in which each meets every other once: n - 1 of them, or n where n is odd."""
    seats: list[int | None] = list(range(len(players)))
    if len(seats) % 2:
        seats.append(None)
    rounds = []
    for number in range(len(seats) - 1):
        pairs = []
        for a, b in zip(seats[: len(seats) // 2], reversed(seats)):
            if a is not None and b is not None:
                pairs.append((players[b], players[a]) if number % 2 else (players[a], players[b]))
        rounds.append(pairs)
        seats = [seats[0], seats[-1], *seats[1:-1]]
    return rounds


def around_a_ring(players: Sequence[_T]) -> list[list[tuple[_T, _T]]]:
    """Rounds in which each sends to the next, and the last to the first: two, or three where their number is odd."""
    if len(players) < 2:
        return []
    steps = list(zip(players, (*players[1:], players[0])))
    if len(steps) % 2:
        return [steps[:-1:2], steps[1::2], steps[-1:]]
    return [steps[::2], steps[1::2]]


def far_apart(players: Sequence[_T]) -> list[tuple[_T, _T]]:
    """The first half, each with its counterpart in the second."""
    return list(zip(players, players[(len(players) + 1) // 2 :]))


def side_by_side(schedules: Sequence[list[list[_T]]]) -> list[list[_T]]:
    """Several schedules of rounds as one, in which they run at the same time."""
    rounds: list[list[_T]] = [[] for _ in range(max(map(len, schedules), default=0))]
    for schedule in schedules:
        for together, own in zip(rounds, schedule):
            together += own
    return rounds
