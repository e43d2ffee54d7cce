"""Disjoint sets, without importing networkx into every rank."""

from typing import Generic, TypeVar

_T = TypeVar("_T")


class DisjointSets(Generic[_T]):
    def __init__(self) -> None:
        self._leader: dict[_T, _T] = {}

    def find(self, member: _T) -> _T:
        """The member that stands for this one's set."""
        passed = []
        while member in self._leader:
            passed.append(member)
            member = self._leader[member]
        self._leader.update(dict.fromkeys(passed, member))
        return member

    def join(self, a: _T, b: _T) -> None:
        if (a := self.find(a)) != (b := self.find(b)):
            self._leader[a] = b
