"""`schema`: print the document's JSON Schema."""

import argparse

from topology.cli.inputs import emit_json
from topology.model.storage import json_schema


def configure(parser: argparse.ArgumentParser) -> None:
    """It has no options."""


def run(args: argparse.Namespace) -> None:
    emit_json(json_schema())
