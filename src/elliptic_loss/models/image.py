"""The model for images."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.utils.metaestimators import available_if
from torch import Tensor, nn

from elliptic_loss.errors import InputError, check_choice, check_count
from elliptic_loss.features.encoding import Encoder
from elliptic_loss.io.images.pictures import Pictures
from elliptic_loss.methods.base import Problem
from elliptic_loss.models.base import Model
from elliptic_loss.models.labels import Labels
from elliptic_loss.models.predictor import Outputs, learn, learn_from_features, table_outputs
from elliptic_loss.networks.backbones import SMALL_CNN, Backbone
from elliptic_loss.networks.members import Members
from elliptic_loss.networks.mlp import MLP
from elliptic_loss.stored import plain, restore
from elliptic_loss.training.devices import choose_device
from elliptic_loss.training.ensemble import Ensemble
from elliptic_loss.training.frozen import Embedded, embed
from elliptic_loss.training.job import Watch
from elliptic_loss.training.loop import under
from elliptic_loss.training.recipe import Recipe, image_recipe
from elliptic_loss.training.vision import ImageInputs, ImageNetwork, image_features

DEFAULT_BACKBONE = "resnet18.a1_in1k"
_SMALL_SIDE = 64
# One of this many parts is held out to choose on, unless validation rows are given.
_PARTS = 6


@dataclass(eq=False, repr=False, kw_only=True)
class EllipticImageModel(Model):
    """A classifier or regressor for images: an array, or a list of paths or PIL images.

    Fine-tuned, its bridges run between normalised pixels. With a frozen backbone, they run between the
    backbone's features, under the table network.

    Args:
        backbone: `"small-cnn"` or a timm model's name. `"auto"` takes the small CNN for images of up to
            64 pixels, and else ResNet-18.
        freeze: Keep the backbone as it is. `"auto"` freezes a pretrained one on a CPU.
        pretrained: Start a timm model from its published weights, which timm downloads once.
        size: The side of the square that images are resized to. `"auto"` is the backbone's own.
        task: `"classification"` or `"regression"`. `"auto"` takes float targets for values.
        flip: Mirror training images at random. Right only where left and right do not matter.
        batch_size: Images per step, over all ranks.
        accumulate: Split each step into this many passes, to save memory.
        class_weight: As for `EllipticClassifier`.
        threshold: As for `EllipticClassifier`.

    Examples:
        >>> from sklearn.datasets import load_digits
        >>> digits = load_digits()
        >>> images, y = digits.images / 16, digits.target
        >>> model = EllipticImageModel(epochs=10, random_state=0).fit(images[:600], y[:600])
        >>> bool((model.predict(images[600:900]) == y[600:900]).mean() > 0.8)
        True
    """

    backbone: str = "auto"
    freeze: bool | str = "auto"
    pretrained: bool = True
    size: int | str = "auto"
    task: str = "auto"
    flip: bool = False
    batch_size: int | str = "auto"
    accumulate: int = 1
    class_weight: Any = None
    threshold: float | None = None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        split_by: Any = None,
        validation: Any = None,
        checkpoint: str | Path | None = None,
    ) -> Self:
        """Train. `validation` marks the rows to choose settings on, which are else drawn at random.

        A run saves itself to the file `checkpoint` as it goes, and continues from it if it exists.
        """
        pictures = Pictures.of(X)
        task = check_choice("task", self.task, ("auto", "classification", "regression"))
        values = np.asarray(y).dtype.kind == "f" if task == "auto" else task == "regression"
        labels = Labels.of_values(y) if values else Labels.of_classes(y)
        labels = labels.described(len(pictures), sample_weight, groups, split_by, validation)
        self._fit(pictures, labels, Watch(checkpoint=None if checkpoint is None else Path(checkpoint)))
        return self

    @available_if(lambda self: hasattr(self, "classes_") or not hasattr(self, "_predictor"))
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return one column per label of `classes_`, calibrated on the validation rows."""
        return self._answer(X)[0].values

    def _is_pretrained(self, name: str) -> bool:
        return self.pretrained and name != SMALL_CNN

    def _plan(self, pictures: Pictures) -> tuple[Backbone, bool]:
        """Return the backbone for these pictures, and whether it is to be frozen."""
        side, size = pictures.check(), None if self.size == "auto" else check_count("size", self.size)
        small = (size or side) <= _SMALL_SIDE and self.freeze is not True
        name = self.backbone if self.backbone != "auto" else SMALL_CNN if small else DEFAULT_BACKBONE
        pretrained = self._is_pretrained(name)
        if self.freeze not in (True, False, "auto"):
            raise InputError(f'freeze must be True, False or "auto", but is {self.freeze!r}.')
        if self.freeze is True and not pretrained:
            raise InputError("Only a pretrained backbone can be frozen.")
        on_cpu = choose_device(self.device).type == "cpu"
        frozen = (pretrained and on_cpu) if self.freeze == "auto" else bool(self.freeze)
        if name != SMALL_CNN:
            return Backbone.of_timm(name, size), frozen
        sample = np.linspace(0, len(pictures) - 1, min(len(pictures), 256)).astype(int)
        return Backbone.small(pictures.read(sample, size or int(np.clip(side, 8, _SMALL_SIDE)))), frozen

    def _fit(self, images: Pictures | Embedded, labels: Labels, watch: Watch) -> None:
        labels = self._prepared(labels)
        if isinstance(images, Pictures):
            backbone, frozen = self._plan(images)
            if not frozen:
                return self._fine_tune(images, backbone, labels, watch)
            images = embed(images, backbone, choose_device(self.device))
        self._backbone = images.backbone
        self._body: nn.Module | None = images.body
        features, copies = self._standardise(images.features), pd.factorize(images.pictures.digests())[0]
        learnt = learn_from_features(self, labels, features, len(self._encoder.numbers), copies, watch)
        return self._finish(labels, *learnt)

    def _fine_tune(self, pictures: Pictures, backbone: Backbone, labels: Labels, watch: Watch) -> None:
        self._backbone, self._body, seed = backbone, None, self._seed()
        part = labels.folds(pd.factorize(pictures.digests())[0], self._folds() or _PARTS, seed)
        fold = np.where(part == 0, 0, -1)
        pretrained = self._is_pretrained(backbone.name)
        recipe = self._recipe(int((fold != 0).sum()), pretrained)

        def network(problem: Problem, members: int) -> Members:
            return ImageNetwork.of(backbone, problem.outputs, members, pretrained)

        def features(ensemble: Ensemble) -> np.ndarray:
            return self._standardise(self._features(ensemble.network, pictures.take(ensemble.rows)))

        # A shift changes no class, but it may well change a value such as a position.
        inputs = ImageInputs(pictures, backbone, shift=labels.classes is not None, flip=self.flip)
        self._finish(labels, *learn(self, labels, inputs, fold, network, recipe, features, seed, watch))

    def _recipe(self, rows: int, pretrained: bool) -> Recipe:
        batch_size = (
            None if self.batch_size == "auto" else check_count("batch_size", self.batch_size, least=2)
        )
        return image_recipe(
            rows, pretrained, self._epochs(), batch_size, check_count("accumulate", self.accumulate)
        )

    def _standardise(self, features: np.ndarray) -> np.ndarray:
        # The zeros of a ReLU are no category.
        self._encoder = Encoder.fit(pd.DataFrame(features, copy=False), flag_heaps=False)
        return self._encoder.transform(pd.DataFrame(features, copy=False))

    def _features(self, network: Members, pictures: Pictures) -> np.ndarray:
        # A model fitted on a GPU must predict anywhere, so a device that it names is only a wish.
        device = choose_device("cpu" if self.device == "cpu" else "auto")
        inputs, module = ImageInputs(pictures, self._backbone), network if self._body is None else self._body
        try:
            module.to(device)
            if isinstance(module, ImageNetwork):
                return image_features(lambda x: module.features(x[None])[0], inputs, device)
            return image_features(lambda x: module(x.movedim(-1, 1)), inputs, device)
        finally:
            module.cpu()

    def _outputs(self, X: Any) -> Outputs:
        network = self._predictor.network
        raw = X.features if isinstance(X, Embedded) else self._features(network, Pictures.of(X))
        features = self._encoder.transform(pd.DataFrame(raw, copy=False))
        if not isinstance(network, ImageNetwork):
            return table_outputs(network, features)
        outputs = network.head(torch.from_numpy(raw)[None])[0].detach().double().numpy()
        return Outputs(outputs, np.zeros(len(raw)), features)

    def _inputs_to_file(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        frozen = {} if self._body is None else self._body.state_dict()
        description = {"backbone": plain(self._backbone), "encoder": plain(self._encoder)}
        return description, {f"frozen/{name}": tensor for name, tensor in frozen.items()}

    def _inputs_from_file(self, description: dict[str, Any], tensors: dict[str, Tensor]) -> Members:
        self._backbone, self._encoder = (
            restore(Backbone, description["backbone"]),
            restore(Encoder, description["encoder"]),
        )
        network, frozen = under("network", tensors), under("frozen", tensors)
        self._body = self._backbone.holding(frozen) if frozen else None
        if frozen:
            return MLP(network)
        weight, bias = network.pop("weight"), network.pop("bias")
        if len(weight) != 1:
            raise ValueError("a fine-tuned model has one member")
        body = self._backbone.holding(
            {name.removeprefix("body."): tensor[0] for name, tensor in network.items()}
        )
        return ImageNetwork(body, weight, bias)

    def _blank_row(self) -> np.ndarray:
        return np.zeros((1, 8, 8, 3), np.uint8)
