"""Galvatron's search for a 32-layer model on two hosts of 8 GPUs, once for each folder of hardware files.

The last line of the output has each plan, as JSON.
"""

import argparse
import json
import sys
import types
from pathlib import Path

import galvatron

# `galvatron.core` itself imports the training runtime, which needs apex. The search needs none of that.
PACKAGE = Path(galvatron.__file__).parent
sys.modules["galvatron.core"] = types.ModuleType("galvatron.core")
sys.modules["galvatron.core"].__path__ = [str(PACKAGE / "core")]

from galvatron.core.search_engine import GalvatronSearchEngine  # noqa: E402
from galvatron.core.search_engine.arguments import galvatron_search_args  # noqa: E402

MODEL, HIDDEN, SEQUENCE = "hidden4096_head32_seqlen2048", 4096, 2048
SEARCH = "--num_nodes 2 --memory_constraint 36 --settle_bsz 64 --settle_chunk 8 --max_pp_deg 4 --sequence_parallel"
SEARCH += " --pipeline_type pipedream_flush --default_dp_type zero2"
HARDWARE_FLAGS = ("allreduce_bandwidth_config_path", "p2p_bandwidth_config_path", "sp_time_path", "overlap_coe_path")


def write_model_profiles(folder):
    """Its own profiles of Llama on an A100, which it ships in an older layout than its search reads."""
    shipped = PACKAGE / "models/llama_hf/configs"
    memory_file, time_file = (f"{kind}_profiling_bf16_{MODEL}.json" for kind in ("memory", "computation"))
    memory = json.loads((shipped / memory_file).read_text())
    (folder / memory_file).write_text(json.dumps({key: {SEQUENCE: value} for key, value in memory.items()}))
    times = json.loads((shipped / time_file).read_text())
    renamed = {
        f"layertype_0_bsz2_seq{SEQUENCE}": times["layertype_0_bsz2"],
        f"layertype_other_bsz2_seq{SEQUENCE}": times["layertype_other_0_bsz2"],
    }
    (folder / time_file).write_text(json.dumps(renamed))


def search(hardware):
    work = Path(f"{hardware}-search")
    work.mkdir()
    write_model_profiles(work)
    flags = SEARCH.split() + [f"--{flag}={hardware}" for flag in HARDWARE_FLAGS]
    flags += [f"--{flag}={work}" for flag in ("memory_profiling_path", "time_profiling_path", "output_config_path")]
    parser = argparse.ArgumentParser()
    galvatron_search_args(parser)
    arguments = parser.parse_args([*flags, f"--log_dir={work}"])
    arguments.hidden_size = HIDDEN

    engine = GalvatronSearchEngine(arguments)
    engine.set_search_engine_info(str(work), [{"hidden_size": HIDDEN, "seq_len": SEQUENCE, "layer_num": 32}], MODEL)
    engine.initialize_search_engine()
    throughput = engine.parallelism_optimization()
    (chosen,) = work.glob("galvatron_config_*.json")
    plan = json.loads(chosen.read_text())
    return {"pp": plan["pp_deg"], "tp": max(map(int, plan["tp_sizes_enc"].split(","))), "samples_s": throughput}


print(json.dumps([search(folder) for folder in sys.argv[1:]]))
