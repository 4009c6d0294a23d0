"""One rank of the two-process test. Arguments: its rank, and a folder to meet and leave results in."""

import copy
import sys
from contextlib import nullcontext
from datetime import timedelta
from pathlib import Path

import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel
from torch.nn.utils import parameters_to_vector

from elliptic_loss import BrownianBridge, EllipticLoss


def accumulate(model, criterion, batches, no_sync):
    """Return the gradient summed over two micro-batches."""
    model.zero_grad()
    for (x, y), context in zip(batches, (no_sync, nullcontext), strict=True):
        with context():
            with torch.autocast("cpu", dtype=torch.bfloat16):
                loss = criterion(model, x, y)
            (loss / 2).backward()
    return torch.cat([parameter.grad.flatten() for parameter in model.parameters()])


def train(rank, weighting):
    # The ranks share their rows, so that only the bridges can set them apart.
    torch.manual_seed(0)
    batches = [(torch.randn(9, 4), torch.randint(3, (9,))) for _ in range(2)]
    network = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 3))
    model = DistributedDataParallel(network)
    criterion = EllipticLoss("cross_entropy", BrownianBridge(0.5, steps=2), 1.0, weighting=weighting)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    torch.manual_seed(1 + rank)
    local, shared = [], []
    for _ in range(3):
        with torch.random.fork_rng(devices=[]):
            local.append(accumulate(copy.deepcopy(network), criterion, batches, nullcontext))
        shared.append(accumulate(model, criterion, batches, model.no_sync))
        optimizer.step()
    return {
        "local": torch.stack(local),
        "shared": torch.stack(shared),
        "parameters": parameters_to_vector(network.parameters()).detach(),
        "forward passes": int(network[1].num_batches_tracked),
        "noise": criterion.bridge(torch.zeros(9, 4), torch.zeros(9))[0],
    }


def tune(rank):
    """Each rank has its own training rows, and its own number of held-out ones."""
    torch.manual_seed(0)
    model = DistributedDataParallel(
        nn.Sequential(nn.Linear(8, 64), nn.BatchNorm1d(64), nn.ReLU(), nn.Linear(64, 3))
    )
    torch.manual_seed(1 + rank)
    x, y = torch.randn(300, 8), torch.randint(3, (300,))
    criterion = EllipticLoss("cross_entropy", held_out=(x[64 : 100 + 200 * rank], y[64 : 100 + 200 * rank]))
    optimizer, stats = torch.optim.Adam(model.parameters(), lr=0.02), []
    for _ in range(60):
        accumulate(model, criterion, [(x[:32], y[:32]), (x[32:64], y[32:64])], model.no_sync)
        optimizer.step()
        stats.append(criterion.stats)
    return stats


if __name__ == "__main__":
    rank, folder = int(sys.argv[1]), Path(sys.argv[2])
    distributed.init_process_group(
        "gloo", (folder / "store").as_uri(), timedelta(seconds=120), world_size=2, rank=rank
    )
    found = {weighting: train(rank, weighting) for weighting in ("kl", "girsanov")}
    torch.save(found | {"tuned": tune(rank)}, folder / f"{rank}.pt")
    distributed.barrier()
    distributed.destroy_process_group()
