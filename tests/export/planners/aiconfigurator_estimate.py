"""aiconfigurator's time to the first token of Llama 3.1 70B, in milliseconds, for each SYSTEM:TP of a folder.

The last line of the output has them, as JSON.
"""

import json
import sys

from aiconfigurator.cli.api import cli_estimate


def first_token_ms(folder, system, tp):
    workload = {"mode": "static", "batch_size": 1, "isl": 4096, "osl": 2, "tp_size": int(tp)}
    model = "meta-llama/Meta-Llama-3.1-70B"  # its configuration is in the wheel
    return cli_estimate(model, system, systems_paths=f"default,{folder}", database_mode="SOL", **workload).ttft


folder, *questions = sys.argv[1:]
print(json.dumps([first_token_ms(folder, *question.split(":")) for question in questions]))
