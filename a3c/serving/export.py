"""Write a trained agent's greedy policy to a file, in the format that the file's suffix names."""

import logging
import os
from pathlib import Path
from typing import Any

from a3c.errors import InputError
from a3c.policy import way_of_acting
from a3c.serving.c.source import to_c
from a3c.serving.loading import policy_in_use
from a3c.serving.onnx_export import to_onnx
from a3c.tracking.checkpoints import config_in
from a3c.tracking.files import write_atomically
from a3c.training.task import task_of

_FORMATS = {".onnx": to_onnx, ".c": to_c}


def export_policy(
    run_dir: str | os.PathLike[str], out: str | os.PathLike[str], agent: Any = None
) -> dict[str, dict[str, str]]:
    """Write the agent in a run folder or checkpoint to `out`. Returns a description of each input and output."""
    path = Path(out).expanduser()
    if path.suffix not in _FORMATS or path.is_dir():
        raise InputError(f"--out must name a file that ends in {' or '.join(_FORMATS)}, not {path}")
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"--out: {path.parent} is not a folder that can be written to")
    policy, checkpoint = policy_in_use(Path(run_dir).expanduser(), greedy=True, agent=agent)
    serving = task_of(config_in(checkpoint, ())).serving
    exported = _FORMATS[path.suffix](policy, serving.export_heads())
    greedy, words = way_of_acting(checkpoint, None)
    sampling = [] if greedy else [f"the exported policy acts greedily, and the run uses {words}"]
    for warning in (*serving.export_warnings(), *sampling, *exported.warnings):
        logging.getLogger("a3c").warning("warning: %s", warning)
    write_atomically(path, exported.content)
    return {"inputs": exported.inputs, "outputs": exported.outputs}
