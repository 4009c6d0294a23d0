"""A pretrained sentence encoder, in a form that a model file can hold whole."""

import hashlib
import json
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import torch
from torch import Tensor, nn

from elliptic_loss.archive import filed, under
from elliptic_loss.errors import InputError, require, setting
from elliptic_loss.networks.devices import borrowed_generators

DEFAULT_TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
# transformers builds these from its own code. The keys below could make it fetch or run someone else's.
_ARCHITECTURES = ("bert", "distilbert", "mpnet", "roberta", "xlm-roberta")
_UNSAFE_KEYS = ("auto_map", "attn_implementation", "experts_implementation", "quantization_config")
_MOST_TOKENS, _LONGEST_TOKEN = 512, 12
_TEXTS_AT_ONCE = 2_000


class SentenceEncoder:
    """A transformer with mean or first-token pooling (Reimers and Gurevych 2019), and its tokenizer.

    `tensors` are all of it: the bytes of a JSON "description" and of the "tokenizer", and the "weights/".
    """

    def __init__(self, tensors: dict[str, Tensor]) -> None:
        self.tensors = tensors
        self._description = json.loads(tensors["description"].numpy().tobytes())

    def __reduce__(self) -> Any:
        return type(self), (self.tensors,)

    @cached_property
    def digest(self) -> bytes:
        digest = hashlib.sha256()
        for _, tensor in sorted(self.tensors.items()):
            digest.update(tensor.contiguous().numpy().data)
        return digest.digest()

    @cached_property
    def network(self) -> nn.Module:
        """Nothing is allocated until the tensors have shown that they are all of this network."""
        transformers, weights = require("transformers", "text"), under("weights", self.tensors)
        fields = _harmless(self._description["config"])
        if fields["model_type"] not in _ARCHITECTURES:
            raise ValueError("the sentence encoder is of an unknown kind")
        config = transformers.AutoConfig.for_model(**fields)
        if config.num_hidden_layers > len(weights):
            raise ValueError("the sentence encoder lacks layers")
        with torch.device("meta"):
            expected = transformers.AutoModel.from_config(config).state_dict()
        if {name: t.shape for name, t in expected.items()} != {name: t.shape for name, t in weights.items()}:
            raise ValueError("the weights are not those of the sentence encoder")
        with borrowed_generators(torch.device("cpu")):
            network = transformers.AutoModel.from_config(config)
        network.load_state_dict(weights, assign=True)
        return network.eval()

    def tokens(self, texts: Sequence[str]) -> list[Tensor]:
        """Return the numbers of each text's first tokens."""
        most, found = min(self._description["tokens"], _MOST_TOKENS), list[Tensor]()
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            some = [text[: most * _LONGEST_TOKEN] for text in texts[start : start + _TEXTS_AT_ONCE]]
            found += (
                torch.tensor(each.ids, dtype=torch.int32) for each in self._tokenizer.encode_batch(some)
            )
        return found

    @cached_property
    def _tokenizer(self) -> Any:
        tokenizers = require("tokenizers", "text")
        tokenizer = tokenizers.Tokenizer.from_buffer(self.tensors["tokenizer"].numpy().tobytes())
        tokenizer.no_padding()
        tokenizer.enable_truncation(min(self._description["tokens"], _MOST_TOKENS))
        return tokenizer

    def embed(self, tokens: list[Tensor], device: torch.device) -> Tensor:
        """Return a vector of length 1 for each text."""
        ids = nn.utils.rnn.pad_sequence(tokens, batch_first=True, padding_value=-1).long()
        ids = ids.to(device, non_blocking=True)
        states = self.network(ids.clamp_min(0), (real := ids >= 0).long()).last_hidden_state.float()
        pooled = states[:, 0] if self._description["pooling"] == "cls" else (states * real[..., None]).sum(1)
        return nn.functional.normalize(pooled)


@lru_cache(maxsize=1)
def published_encoder(name: str) -> SentenceEncoder:
    """Return the model that sentence-transformers finds under a name or in a folder."""
    library, logging = require("sentence_transformers", "text"), require("transformers", "text").logging
    without = f"To read text by its n-grams alone, give {setting('text_model', 'none')}."
    had_bars = logging.is_progress_bar_enabled()
    try:
        logging.disable_progress_bar()
        with borrowed_generators(torch.device("cpu")):
            model = library.SentenceTransformer(name, device="cpu", trust_remote_code=False).float()
    except Exception as error:  # The hub's client and the loaders have no common base of their errors.
        reason = str(error).strip().split("\n")[0].rstrip(".")
        raise InputError(f"The sentence encoder {name} could not be had: {reason}. {without}") from error
    finally:
        if had_bars:
            logging.enable_progress_bar()
    parts = [type(part).__name__ for part in model]
    if (
        parts not in (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"])
        or (network := model[0].auto_model).config.model_type not in _ARCHITECTURES
        or (pooling := model[1].get_config_dict()["pooling_mode"]) not in ("mean", "cls")
    ):
        raise InputError(
            f"The sentence encoder {name} cannot be kept in a model file. It must be one of "
            f"{', '.join(_ARCHITECTURES)}, with mean or CLS pooling and no further layer. {without}"
        )
    config = _harmless(network.config.to_dict())
    description = json.dumps({"config": config, "pooling": pooling, "tokens": model.max_seq_length})
    texts = {"description": description, "tokenizer": model.tokenizer.backend_tokenizer.to_str()}
    tensors = {
        part: torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8) for part, text in texts.items()
    }
    return SentenceEncoder(tensors | filed("weights", network.state_dict()))


def _harmless(config: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in config.items() if key[0] != "_" and key not in _UNSAFE_KEYS}
