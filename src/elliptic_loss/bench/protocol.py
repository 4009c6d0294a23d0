"""A benchmark's description, as protocols.toml gives it, and the variants of methods that it may define."""

import tomllib
from dataclasses import dataclass, field, replace
from importlib.resources import files
from typing import Any

import torch
from torch import Tensor

from elliptic_loss.errors import InputError, check_choice
from elliptic_loss.methods.base import Batch, FirstStage, Hyperparameters, Method, Network, Problem, State
from elliptic_loss.methods.catalogue import METHODS

Protocol = dict[str, Any]
# One run's results by name. Numbers are averaged over seeds, and text is listed.
Figures = dict[str, float | str]

PROTOCOLS: dict[str, Protocol] = tomllib.loads((files(__package__) / "protocols.toml").read_text("utf-8"))


def protocol_of(name: str, reduced: bool = False) -> Protocol:
    protocol = {"tasks": [name], **PROTOCOLS[check_choice("The benchmark", name, PROTOCOLS)]}
    if "groups" in protocol:
        groups = protocol["groups"].items()
        protocol["methods_of"] = {
            f"{name} {task}": own["methods"] for name, own in groups for task in own["tasks"]
        }
        protocol["tasks"] = list(protocol["methods_of"])
        protocol["methods"] = list(dict.fromkeys(method for _, own in groups for method in own["methods"]))
    smaller = protocol.pop("reduced", None)
    if reduced and smaller is None:
        raise InputError(f"{name} has no reduced form.")
    return protocol | smaller if reduced else protocol


@dataclass(frozen=True)
class Variant(Method):
    """A method with another `grid`, or with half its labels shuffled anew at every visit."""

    inner: Method
    grid: list[Hyperparameters] = field(default_factory=list)
    redraws_noise: bool = False

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.inner.name

    @property
    def balances_groups(self) -> bool:  # type: ignore[override]
        return self.inner.balances_groups

    @property
    def seeks_groups(self) -> bool:  # type: ignore[override]
        return self.inner.seeks_groups

    def objection(self, problem: Problem) -> str | None:
        return self.inner.objection(problem)

    def candidates(self, problem: Problem) -> list[Hyperparameters]:
        return self.grid or self.inner.candidates(problem)

    def start(self, problem: Problem, state: State, first_stage: FirstStage) -> State:
        return self.inner.start(problem, state, first_stage)

    def loss(self, network: Network, batch: Batch, state: State) -> Tensor:
        if self.redraws_noise:
            order = torch.arange(batch.y.shape[1])
            half = torch.randperm(len(order))[: len(order) // 2]
            order[half] = half[torch.randperm(len(half))]
            batch = replace(batch, y=batch.y[:, order])
        return self.inner.loss(network, batch, state)


def method_of(protocol: Protocol, name: str, redraws_noise: bool = False) -> Method:
    settings = dict(protocol.get("variants", {}).get(name, {"method": name}))
    for not_the_methods in ("share_of_steps", "model", "recipe"):
        settings.pop(not_the_methods, None)
    grid, method = settings.pop("grid", []), METHODS[settings.pop("method")]
    return Variant(method(**settings), grid, redraws_noise)
