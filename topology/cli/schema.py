"""`schema`: print the document's JSON Schema."""

import argparse

from topology.cli.inputs import emit_json
from topology.model.storage import json_schema


def configure(parser: argparse.ArgumentParser) -> None:
    """Add nothing, since the command has no arguments."""


def run(args: argparse.Namespace) -> None:
    """Print the schema."""
    emit_json(json_schema())
