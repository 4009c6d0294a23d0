"""Looking into a user's model: its mode, its layers, and whether it has been trained before."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from difflib import get_close_matches
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from elliptic_loss.bridge.inputs import Inputs, first_tensor
from elliptic_loss.errors import InputError

Model = Callable[..., Any]
# The largest singular value over a random matrix's, above which weights count as trained.
_TRAINED = 1.3
# torch.compiler.disable, but without importing the compiler until it is called.
never_compiled = torch._disable_dynamo  # noqa: SLF001


def unwrapped(model: Model) -> Model:
    """Return the model inside torch's wrappers for several devices and for compiling."""
    if isinstance(model, DistributedDataParallel | nn.DataParallel):
        return unwrapped(model.module)
    return unwrapped(inner) if (inner := getattr(model, "_orig_mod", None)) is not None else model


def module_of(model: Model) -> nn.Module | None:
    """Return the module that the model is, or is a method of."""
    owner = model if isinstance(model, nn.Module) else getattr(model, "__self__", None)
    return owner if isinstance(owner, nn.Module) else None


def is_training(model: Model) -> bool:
    """Tell whether a model is in training mode. A slice of a model in `eval()` is not, though it says so."""
    if (module := module_of(model)) is None:
        return True
    return module.training and any(
        part.training and (not list(part.children()) or bool(list(part.parameters(recurse=False))))
        for part in module.modules()
    )


def named_inputs(model: Model, x: Inputs) -> tuple[Inputs, Callable[[Inputs], Inputs]]:
    """Key a tuple's inputs by the model's parameters, whose names tell a mask, and return the way back."""
    if isinstance(x, tuple | list):
        inner = unwrapped(model)
        parameters = inspect.signature(inner.forward if isinstance(inner, nn.Module) else inner).parameters
        names = [name for name, each in parameters.items() if each.kind <= each.POSITIONAL_OR_KEYWORD]
        if len(names) >= len(x):
            return dict(zip(names, x, strict=False)), lambda named: tuple(named.values())
    return x, lambda same: same


@contextmanager
def evaluating(model: Model, device: torch.device) -> Iterator[Iterable[nn.Module]]:
    """Put a model in `eval()` with no gradients, and restore each module's mode and the random generators.

    The block gets the model's modules. Those of a plain function are found as it calls them.
    """
    modes: dict[nn.Module, bool] = {}

    def to_eval(module: nn.Module, _: object = None) -> None:
        if module not in modes:
            modes.update({part: modes.get(part, part.training) for part in module.modules()})
            module.eval()

    with ExitStack() as stack:
        stack.enter_context(torch.no_grad())
        stack.enter_context(borrowed_generators(device))
        # Autocast would keep the weights that it casts here, with no gradient, for the training pass.
        stack.callback(torch.set_autocast_cache_enabled, torch.is_autocast_cache_enabled())
        torch.set_autocast_cache_enabled(False)
        # On their fast path, torch's transformers pass nested tensors between layers.
        stack.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
        torch.backends.mha.set_fastpath_enabled(False)
        if (module := module_of(model)) is None:
            stack.enter_context(nn.modules.module.register_module_forward_pre_hook(to_eval))
        else:
            to_eval(module)
        try:
            yield modes
        finally:
            # train() lets a module undo what its eval() did. It also sets its children, which may differ.
            for part, training in modes.items():
                if part.training != training:
                    part.train(training)
            for part, training in modes.items():
                part.training = training


def borrowed_generators(device: torch.device) -> Any:
    """Return a context that leaves the random generators of the CPU and the device as they were."""
    if device.type in ("cpu", "meta"):
        return torch.random.fork_rng(devices=[])
    return torch.random.fork_rng(devices=[device], device_type=device.type)


def find_layer(model: Model, name: str) -> nn.Module:
    """Return a submodule by its name in the model, or in the body of a Hugging Face model."""
    module = module_of(unwrapped(model))
    if module is None:
        raise InputError("at= names a submodule, so the model must be an nn.Module or a method of one.")
    for root in module, getattr(module, "base_model", module), module_of(model) or module:
        try:
            return root.get_submodule(name)
        except AttributeError:
            continue
    close = get_close_matches(name, [known for known, _ in module.named_modules() if known], cutoff=0)
    raise InputError(f"The model has no layer {name!r}. The closest names are: {', '.join(close) or 'none'}.")


@contextmanager
def replacing_output(model: Model, name: str, change: Callable[[Tensor], Tensor]) -> Iterator[None]:
    """Within the block, pass a layer's output, or the first tensor in it, through `change`, exactly once."""
    calls = 0

    def hook(layer: nn.Module, arguments: Any, output: Any) -> Any:
        nonlocal calls
        calls += 1
        old = first_tensor(output)
        return _with_replaced(output, old, change(old))

    if not torch.compiler.is_compiling() and _is_compiled(model):
        _make_compiler_see_hooks()
    with find_layer(model, name).register_forward_hook(hook):
        yield
    if calls != 1:
        raise InputError(
            f"The layer {name!r} ran {calls} times in one pass. Name one that runs exactly once."
        )


def _is_compiled(model: Model) -> bool:
    model = model.module if isinstance(model, DistributedDataParallel) else model
    return hasattr(model, "_orig_mod") or getattr(model, "_compiled_call_impl", None) is not None


def _make_compiler_see_hooks() -> None:
    """By default, a graph that was compiled before a layer had a hook goes on running without it."""
    config = torch._dynamo.config  # noqa: SLF001 - torch has no public switch
    if config.skip_nnmodule_hook_guards:
        config.skip_nnmodule_hook_guards = False
        torch.compiler.reset()


def _with_replaced(output: Any, old: Tensor, new: Tensor) -> Any:
    if isinstance(output, dict):
        # In place, which keeps the class of a Hugging Face output.
        for key, value in list(output.items()):
            output[key] = _with_replaced(value, old, new)
    elif isinstance(output, tuple | list):
        items = [_with_replaced(value, old, new) for value in output]
        return type(output)(*items) if hasattr(output, "_fields") else type(output)(items)
    return new if output is old else output


@torch.no_grad()
def is_pretrained(modules: Iterable[nn.Module]) -> bool:
    """Tell whether any weight matrix has been trained, by its largest singular value.

    That of an m × n matrix of independent entries with deviation σ is σ(√m + √n) (Marchenko and Pastur
    1967), and training raises it.

    >>> layer = nn.Linear(64, 64)
    >>> is_pretrained([layer])
    False
    >>> layer.weight.data += 0.05 * torch.randn(64, 1) * torch.randn(64)
    >>> is_pretrained([layer])
    True
    """
    for module in modules:
        for name, weight in module.named_parameters(recurse=False):
            if "weight" not in name or nn.parameter.is_lazy(weight) or weight.is_meta or weight.ndim < 2:
                continue
            matrix = weight.flatten(1)[:512, :512].cpu().double()
            matrix = matrix - matrix.mean()
            if min(matrix.shape) < 16 or matrix.amin() == matrix.amax():
                continue
            # A few rounds of the power method fall short of the value, if anything.
            vector = matrix[matrix.norm(dim=1).argmax()]
            for _ in range(8):
                vector = nn.functional.normalize(matrix @ vector @ matrix, dim=0, eps=0)
            if_random = matrix.square().mean().sqrt() * sum(n**0.5 for n in matrix.shape)
            if (matrix @ vector).norm() > _TRAINED * if_random:
                return True
    return False
