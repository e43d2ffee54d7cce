"""Paddle 2.6's rule-based tuner, planning a model on a cluster that gputopo describes.

Run it with paddlepaddle 2.6.2 and a document. It logs the cost of each candidate plan, and picks one.
"""

import sys

import paddle
from paddle import nn
from paddle.distributed.fleet import auto

import topology
from topology.export.paddle import to_cluster

HIDDEN = 2048


class Block(nn.Layer):
    """A transformer's feed-forward block."""

    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(HIDDEN)
        self.up = nn.Linear(HIDDEN, 4 * HIDDEN)
        self.down = nn.Linear(4 * HIDDEN, HIDDEN)

    def forward(self, x):
        return x + self.down(nn.functional.gelu(self.up(self.norm(x))))


paddle.enable_static()
strategy = auto.Strategy()
strategy.auto_mode = "full_rule_based"
model = nn.Sequential(*(Block() for _ in range(4)))
cluster = to_cluster(topology.load(sys.argv[1]))
engine = auto.Engine(model, nn.MSELoss(), paddle.optimizer.SGD(0.1), strategy=strategy, cluster=cluster)

# `engine.fit` would do this and then start training, which needs the GPUs themselves.
batch_shape = [16, 512, HIDDEN]
engine._inputs_spec = [paddle.static.InputSpec(batch_shape, "float32", "x")]
engine._labels_spec = [paddle.static.InputSpec(batch_shape, "float32", "y")]
engine._build("train")
engine._plan("train")
print("chosen meshes:", [mesh.shape for mesh in engine._dist_contexts["train"]._process_meshes])
