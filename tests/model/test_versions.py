"""A document is written as the oldest version that can hold it."""

import json
from typing import Annotated, Literal

import pytest

from tests.support.fakes import ROOT
from topology.model.record import Record
from topology.model.storage import json_schema
from topology.model.versions import Since, version_of_fields


class Part(Record):
    kind: Annotated[Literal["old", "new"], Since(2, "new")] = "old"
    flag: Annotated[bool, Since(3)] = False


class Whole(Record):
    parts: tuple[Part, ...] = ()
    by_name: dict[str, Part] = {}
    spare: Part | None = None


@pytest.mark.parametrize(
    ("fields", "version"),
    [
        ({"parts": [{}], "spare": {"kind": "old"}}, 1),
        ({"parts": [{}, {"kind": "new"}]}, 2),
        ({"by_name": {"a": {"flag": True}}}, 3),
        ({"spare": {"kind": "new"}}, 2),
    ],
)
def test_only_a_new_field_or_value_in_use_raises_the_version(fields, version):
    assert version_of_fields(Whole(**fields)) == version


def all_records(base=Record):
    for record in base.__subclasses__():
        if record.__module__.startswith("topology."):
            yield record
            yield from all_records(record)


def test_all_that_version_1_lacks_is_marked():
    def records_of(schema):
        return {name: record.get("properties") for name, record in {**schema["$defs"], "Topology": schema}.items()}

    released = records_of(json.loads((ROOT / "schemas/gputopo-1.json").read_text()))
    current = records_of(json_schema())
    from_the_vendors = {("Topology", "version"), ("Gpu", "vendor"), ("Link", "kind"), ("Node", "kind")}
    unmarked = []
    for record in all_records():
        name = record.__name__
        for field, now in current[name].items() if name in released else ():
            marks = [mark for mark in record.model_fields[field].metadata if isinstance(mark, Since)]
            if field not in released[name]:
                is_covered = bool(marks)
            else:
                new_words = set(now.get("enum", ())) - set(released[name][field].get("enum", ()))
                is_covered = new_words == set(marks[0].new_values if marks else ())
            if not is_covered and (name, field) not in from_the_vendors:
                unmarked.append(f"{name}.{field}")
    assert unmarked == []
