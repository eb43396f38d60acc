import subprocess
import sys
from pathlib import Path

ADAPTER = """
import torch

class StandIn(torch.nn.Linear):
    def forward(self, image, radar):
        return super().forward(torch.cat([image, radar[..., None]], 3)).sigmoid() * 80 + 1

def build():
    return StandIn(4, 1)
"""


def test_every_step_runs_on_a_cpu(tmp_path):
    (tmp_path / "adapter.py").write_text(ADAPTER)
    script = Path(__file__).parents[2] / "benchmarks/gpu.py"
    command = [sys.executable, script, "--rehearse", "--batch", "2", "--authors", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("target") == 6 and done.stdout.count("theirs") >= 3
