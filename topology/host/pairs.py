"""What the sources say of pairs of devices, such as the cells of their matrices, made into one account."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from topology.host.precedence import best_values
from topology.model.errors import TopologyError
from topology.sources.facts import PCIE_DISTANCES, DeviceFacts, Facts, Pair


class _Question(NamedTuple):
    """One thing to know about two devices, which are given by their positions, the lower first.

    The `topic` is "distance" for their PCIe distance, or else the kind of a `Pair`.
    """

    a: int
    b: int
    topic: str


class _Answer(NamedTuple):
    facts: Facts
    pair: Pair


def combine_pairs(
    sources: Sequence[Facts], combined_device: Mapping[DeviceFacts, DeviceFacts], kept: Sequence[DeviceFacts]
) -> list[Pair]:
    """One fact of each kind for each pair of the `kept` devices, from the most trusted sources.

    `combined_device` gives, for each source's device, the one that it became.
    """
    answers = _answers(sources, combined_device, kept)
    if sum(bool(facts.pairs) for facts in sources) > 1:
        _check_one_matrix(answers)
    pairs = []
    for question in sorted(answers):
        if len(answers[question]) == 1:  # as for nearly all of a large matrix's cells
            pairs.append(Pair(kept[question.a], kept[question.b], *answers[question][0].pair[2:]))
            continue
        best = best_values(
            (facts.source, {"kind": pair.kind, "count": pair.count, "gbyte_s": pair.gbyte_s})
            for facts, pair in answers[question]
        )
        pairs.append(Pair(kept[question.a], kept[question.b], **best))
    return pairs


def _answers(
    sources: Sequence[Facts], combined_device: Mapping[DeviceFacts, DeviceFacts], kept: Sequence[DeviceFacts]
) -> dict[_Question, list[_Answer]]:
    positions = {device: position for position, device in enumerate(kept)}
    answers: dict[_Question, list[_Answer]] = {}
    for facts in sources:
        for pair in facts.pairs:
            if pair.a not in combined_device or pair.b not in combined_device:  # an excerpt that was left out
                continue
            a = positions.get(combined_device[pair.a])
            b = positions.get(combined_device[pair.b])
            if a is None or b is None or a == b:  # a lost GPU, or two partitions of one
                continue
            topic = "distance" if pair.kind in PCIE_DISTANCES else pair.kind
            answers.setdefault(_Question(min(a, b), max(a, b), topic), []).append(_Answer(facts, pair))
    return answers


def _check_one_matrix(answers: dict[_Question, list[_Answer]]) -> None:
    """Refuse two tables of one tool that differ about a pair.

    They are compared topic by topic, since `topo -mp` shows the PCIe distance behind an NV cell. Matrices that
    show each pair's best link must also agree on which that is.
    """
    first_answers: dict[tuple[_Question, str], _Answer] = {}
    for question, given in answers.items():
        for answer in given:
            comparisons = [question]
            if answer.facts.shows_best_links:
                comparisons.append(_Question(question.a, question.b, "best link"))
            for comparison in comparisons:
                first = first_answers.setdefault((comparison, answer.facts.source), answer)
                if first.facts is not answer.facts and _contradict(first.pair, answer.pair):
                    origins = f"{first.facts.origin} and {answer.facts.origin}"
                    raise TopologyError(f"{origins} are different matrices: is this evidence of two hosts?")


def _contradict(one: Pair, other: Pair) -> bool:
    """Whether they differ in something that both give."""
    figures = ((one.kind, other.kind), (one.count, other.count), (one.gbyte_s, other.gbyte_s))
    return any(ours and theirs and ours != theirs for ours, theirs in figures)
