"""What each rank of test_ranks.py does: run commands in turn, and note how each ended."""

import json
import os
import sys
from pathlib import Path

import torch
from torch import distributed, nn

from elliptic_loss.cli.app import main
from elliptic_loss.networks import bodies
from elliptic_loss.training.loop import Trainer


def body_with_a_spare_layer(backbone, pretrained=False):
    """Stands in for a published backbone, with no download."""
    torch.manual_seed(0)
    body = nn.Sequential(nn.Conv2d(3, 128, 3), nn.BatchNorm2d(128), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    body[0].spare = nn.Linear(2, 2)
    return body


def run_commands():
    advance, ended = Trainer.advance, {}

    def noted_advance(self):
        advance(self)
        ended[name] = ended.get(name, 0) + sum(p.double().sum().item() for p in self.network.parameters())

    bodies.new_body, Trainer.advance = body_with_a_spare_layer, noted_advance
    for name, line in json.loads(Path("commands.json").read_text()).items():
        sys.argv = ["elliptic", *line.format(rank=os.environ["RANK"]).split()]
        try:
            main()
        except SystemExit as stopped:
            ended[name] = stopped.code or ended[name]
        distributed.barrier()
    Path(f"rank{os.environ['RANK']}.json").write_text(json.dumps(ended))


if __name__ == "__main__":
    # One group serves all the commands, as starting the processes takes longer than they do.
    distributed.init_process_group("gloo")
    leave = distributed.destroy_process_group
    distributed.init_process_group = distributed.destroy_process_group = lambda *arguments: None
    run_commands()
    leave()
