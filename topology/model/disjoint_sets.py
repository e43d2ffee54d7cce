"""Disjoint sets, without importing networkx into every rank."""

from typing import Generic, TypeVar

_T = TypeVar("_T")


class DisjointSets(Generic[_T]):
    """Union-find. A member that was never joined to another is a set of its own."""

    def __init__(self) -> None:
        self._leader: dict[_T, _T] = {}

    def find(self, member: _T) -> _T:
        """The member that stands for this one's set."""
        passed = []
        while member in self._leader:
            passed.append(member)
            member = self._leader[member]
        for follower in passed:  # so that the next search takes one step
            self._leader[follower] = member
        return member

    def join(self, a: _T, b: _T) -> None:
        """Make one set of the two that hold these members."""
        leader_a, leader_b = self.find(a), self.find(b)
        if leader_a != leader_b:
            self._leader[leader_a] = leader_b
