"""The torch modules that backbones describe: our small CNN, or any of timm's."""

from typing import Any

import torch
from torch import Tensor, nn

from elliptic_loss.errors import InputError, require, setting
from elliptic_loss.networks.backbone import SMALL_CNN, Backbone
from elliptic_loss.networks.devices import borrowed_generators

_WIDTHS = (24, 48, 96, 96)


def _small_cnn() -> nn.Module:
    layers: list[nn.Module] = []
    for depth, (inputs, outputs) in enumerate(zip((3, *_WIDTHS), _WIDTHS, strict=False)):
        # Strides cost a quarter of what pooling after a full-size layer would.
        stride = 2 if depth in (1, 2) else 1
        convolution = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU(True)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())


def timm_backbone(name: str, size: int | None) -> Backbone:
    """Describe one of timm's models, at its own size unless another is given."""
    with torch.device("meta"):
        config: Any = _timm_model(name, pretrained=False).pretrained_cfg
    native, mean, std = config["input_size"][-1], *(tuple(map(float, config[k])) for k in ("mean", "std"))
    backbone = Backbone(name, size or native, mean, std)
    if config.get("fixed_input_size") and backbone.size != native:
        try:
            with torch.device("meta"):
                new_body(backbone).eval()(torch.zeros(1, 3, backbone.size, backbone.size))
        except (AssertionError, TypeError, RuntimeError, ValueError, ZeroDivisionError) as error:
            raise InputError(
                f"{name} cannot take images of {size} pixels. Try {setting('size', native)}."
            ) from error
    return backbone


def new_body(backbone: Backbone, pretrained: bool = False) -> nn.Module:
    """Return a map from images (B, 3, H, W) to features (B, d). Only `pretrained` downloads anything."""
    return (
        _small_cnn() if backbone.name == SMALL_CNN else _timm_model(backbone.name, pretrained, backbone.size)
    )


def published_body(backbone: Backbone) -> nn.Module:
    with borrowed_generators(torch.device("cpu")):
        return new_body(backbone, pretrained=True).eval()


def restored_body(backbone: Backbone, tensors: dict[str, Tensor]) -> nn.Module:
    """Rebuild a saved network, allocating nothing until the file has shown that it holds all of it."""
    with torch.device("meta"):
        expected = {name: tensor.shape for name, tensor in new_body(backbone).state_dict().items()}
    if expected != {name: tensor.shape for name, tensor in tensors.items()}:
        raise ValueError(f"the weights are not those of {backbone.name}")
    with torch.random.fork_rng([]):
        body = new_body(backbone)
    body.load_state_dict(tensors)
    return body.eval()


def pools_by_class_token(body: nn.Module) -> bool:
    """Whether it is a plain vision transformer, whose features are its class token alone."""
    return type(body).__name__ == "VisionTransformer" and body.global_pool == "token"


def with_mean_patch(body: Any, images: Tensor) -> Tensor:
    """Return such a transformer's features, and after them the mean of its patches' tokens."""
    tokens = body.forward_features(images)
    return torch.cat([body.forward_head(tokens), tokens[:, body.num_prefix_tokens :].mean(1)], 1)


def normalised(pixels: Tensor, backbone: Backbone) -> Tensor:
    """From uint8 (..., H, W, 3) to float32 in the same layout."""
    scale = torch.tensor([1 / (255 * std) for std in backbone.std])
    shift = -255 * torch.tensor(backbone.mean) * scale
    # Whole lines of pixels vectorise, where three channels at a time would not.
    scale, shift = (t.repeat(pixels.shape[-2]).to(pixels.device, non_blocking=True) for t in (scale, shift))
    return torch.addcmul(shift, pixels.flatten(-2).float(), scale).view(pixels.shape)


def _timm_model(name: str, pretrained: bool, size: int | None = None) -> nn.Module:
    timm = require("timm", "vision")
    # A prefix such as hf-hub: would make timm fetch or read whatever the name points to.
    if ":" in name or "/" in name or not timm.is_model(name):
        raise InputError(f"The backbone must be {SMALL_CNN} or a name that timm lists, but is {name!r}.")
    try:
        config = timm.get_pretrained_cfg(name)
        # timm then interpolates the embeddings of the positions.
        resized = size and config and config.fixed_input_size and size != config.input_size[-1]
        return timm.create_model(name, pretrained, num_classes=0, **({"img_size": size} if resized else {}))
    except (RuntimeError, OSError) as error:
        raise InputError(f"The backbone {name} could not be had: {str(error).splitlines()[0]}") from error
