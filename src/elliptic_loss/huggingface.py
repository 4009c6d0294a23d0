"""Hugging Face's `Trainer` with the elliptic loss."""

from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from elliptic_loss.bridge.criterion import EllipticLoss
from elliptic_loss.bridge.inputs import Inputs, call_on_copies, first_tensor, split_batch
from elliptic_loss.bridge.models import evaluating
from elliptic_loss.bridge.transform import BrownianBridge
from elliptic_loss.errors import InputError, check_type, require

if TYPE_CHECKING:
    from transformers import Trainer
else:
    Trainer = require("transformers", "transformers").Trainer

_STATE_FILE = "elliptic_loss.safetensors"
_LOSSES = {
    "regression": "mse",
    "single_label_classification": "cross_entropy",
    "multi_label_classification": "bce",
}


class EllipticTrainer(Trainer):
    """A `Trainer` for classification and regression models that trains with `EllipticLoss`.

    It tunes the loss on `eval_dataset` if there is one, logs what it chose, and keeps that in its
    checkpoints. Evaluation uses the model's own loss.

    Args:
        args: As for `Trainer`.
        bridge: The bridges to draw. By default they are tuned.
        at: The name of the layer whose output is bridged. By default it is the input embeddings, or if those
            are used twice or not by row, no layer.
        kwargs: As for `Trainer`.

    Attributes:
        criterion: The `EllipticLoss`, from the first step on.

    Examples:
        >>> trainer = EllipticTrainer(model, args, train_dataset=rows)  # doctest: +SKIP
        >>> trainer.train()  # doctest: +SKIP
    """

    def __init__(
        self, *args: Any, bridge: BrownianBridge | None = None, at: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        if self.compute_loss_func is not None:
            raise InputError(
                "EllipticTrainer has its own loss. For another, call EllipticLoss in compute_loss."
            )
        if getattr(self.model, "can_generate", lambda: False)():
            raise InputError(
                "EllipticTrainer is for classification and regression, but this model generates text."
            )
        self.bridge = None if bridge is None else check_type("bridge", bridge, BrownianBridge)
        self.at = at
        self.criterion: EllipticLoss | None = None
        self._saved_state: dict[str, Tensor] = {}
        # The loss is a mean over one micro-batch, which Trainer has to divide by their number.
        self.model_accepts_loss_kwargs = False

    def train(self, *args: Any, **kwargs: Any) -> Any:
        self.criterion, self._saved_state = None, {}
        return super().train(*args, **kwargs)

    def compute_loss(
        self, model: nn.Module, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        if return_outputs or not model.training:
            return super().compute_loss(model, inputs, return_outputs, num_items_in_batch)
        x, y = split_batch(inputs)
        if self.criterion is None:
            self.criterion = self._new_criterion(x, y)
        return self.criterion(model, x, y)

    def log(self, logs: dict[str, float], *args: Any, **kwargs: Any) -> None:
        if "loss" in logs and self.criterion is not None:
            logs.update({f"elliptic_{name}": value for name, value in self.criterion.stats.items()})
        super().log(logs, *args, **kwargs)

    def _new_criterion(self, x: Inputs, y: Tensor) -> EllipticLoss:
        held_out = None
        if self.eval_dataset is not None:
            first = next(iter(self.eval_dataset)) if isinstance(self.eval_dataset, dict) else None
            held_out = self.get_eval_dataloader(first)
        at = self._embeddings(x, y) if self.at is None else self.at
        criterion = EllipticLoss(_LOSSES[self._problem_type(y)], self.bridge, held_out=held_out, at=at)
        if self.args.label_smoothing_factor:
            criterion.bridge.label_smoothing = self.args.label_smoothing_factor
        criterion.load_state_dict(self._saved_state)
        return criterion

    def _problem_type(self, y: Tensor) -> str:
        """Choose as the models do. They note it when they are given labels, and pipelines read it."""
        config: Any = getattr(self.model, "config", None)
        if problem := getattr(config, "problem_type", None):
            return problem
        if getattr(config, "num_labels", None) == 1 or (y.is_floating_point() and y.ndim == 1):
            problem = "regression"
        else:
            problem = "multi_label_classification" if y.is_floating_point() else "single_label_classification"
        if config is not None:
            config.problem_type = problem
        return problem

    def _embeddings(self, x: Inputs, y: Tensor) -> str | None:
        """Return the name of the first input embeddings that a pass uses once, with one entry per row."""
        model: Any = self.model
        rows: dict[nn.Module, list[int]] = {}

        def note(layer: nn.Module, given: Any, output: Any) -> None:
            rows[layer].append(len(first_tensor(output)))

        with ExitStack() as stack:
            stack.enter_context(evaluating(model, y.device))
            for part in model.modules():
                with suppress(AttributeError, NotImplementedError):
                    if (layer := part.get_input_embeddings()) not in rows:
                        rows[layer] = []
                        stack.enter_context(layer.register_forward_hook(note))
            call_on_copies(model, x)
        return next((name for name, layer in model.named_modules() if rows.get(layer) == [len(y)]), None)

    def _save_optimizer_and_scheduler(self, output_dir: str) -> None:
        super()._save_optimizer_and_scheduler(output_dir)
        if self.args.should_save and self.criterion is not None:
            save_file(self.criterion.state_dict(), Path(output_dir) / _STATE_FILE)

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        super()._load_optimizer_and_scheduler(checkpoint)
        if checkpoint is not None and (path := Path(checkpoint) / _STATE_FILE).exists():
            self._saved_state = load_file(path)
