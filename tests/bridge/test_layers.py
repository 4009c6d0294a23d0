"""A bridge at a named layer."""

import pytest
import torch
from torch import nn
from torch._dynamo.testing import CompileCounter
from torch.nn import functional
from torch.utils.checkpoint import CheckpointError, checkpoint

from elliptic_loss import BrownianBridge, EllipticLoss
from elliptic_loss.errors import InputError

IDS = torch.tensor([[1, 0, 0], [2, 3, 0], [4, 5, 6], [7, 0, 0]])
ROWS = torch.arange(4)


class Pair(nn.Module):
    def forward(self, x):
        return x, None


class Text(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.pair, self.pooled, self.head = (
            nn.Embedding(8, 5),
            Pair(),
            nn.Identity(),
            nn.Linear(5, 4),
        )

    def forward(self, ids, attention_mask):
        self.mask, self.tokens = attention_mask, self.pair(self.embedding(ids))[0]
        self.vector = self.pooled((self.tokens * attention_mask[..., None]).sum(1))
        return self.head(self.vector)


def recording(bridge, at, **settings):
    """Return a criterion, and the list to which it adds each step's targets."""
    seen = []

    def loss(output, y):
        seen.append(y)
        return functional.cross_entropy(output, y, reduction="none")

    return EllipticLoss(loss, bridge, at=at, **settings), seen


@pytest.mark.parametrize("steps", [1, 3])
@pytest.mark.parametrize("at", ["embedding", "pair"])
@pytest.mark.parametrize("form", [tuple, lambda x: dict(zip(("ids", "attention_mask"), x, strict=True))])
def test_tokens_are_bridged_as_their_labels_say_under_the_masks_of_both_ends(form, at, steps):
    model, (criterion, seen) = Text(), recording(BrownianBridge(0.0, 4, steps=steps), at)
    criterion(model, form((IDS, (IDS > 0).long())), ROWS).backward()
    torch.testing.assert_close(model.tokens, torch.tensordot(seen[0], model.embedding.weight[IDS], 1))
    assert torch.equal(model.mask.bool(), seen[0] @ (IDS > 0).float() > 0)
    # The ids go around the layer, so their row has to be the nearer end.
    assert torch.equal(seen[0].argmax(1), ROWS.repeat(steps))
    assert seen[0].amax(1).min() < 0.9
    assert model.embedding.weight.grad[1:].any(1).all()


def test_after_pooling_each_row_has_kept_its_own_mask():
    model, (criterion, seen) = Text(), recording(BrownianBridge(0.0, 4), "pooled")
    model(IDS, IDS > 0)
    plain = model.vector
    criterion(model, (IDS, IDS > 0), ROWS)
    torch.testing.assert_close(model.vector, seen[0] @ plain)


def test_single_texts_of_any_length_find_partners():
    model, (criterion, seen) = Text(), recording(BrownianBridge(0.1, 4), "embedding")
    for row in ROWS:
        ids = IDS[row, IDS[row] > 0][None]
        criterion(model, (ids, ids > 0), row[None]).backward()
    assert [int((y > 0).sum()) for y in seen] == [1, 2, 2, 2]


def test_girsanovs_weights_follow_the_layers_gradient():
    first, head, x, y = nn.Linear(2, 3), nn.Linear(3, 1), torch.randn(6, 2), torch.randn(6)
    losses = []
    for drift in 1e-9, 3.0:
        torch.manual_seed(1)
        criterion = EllipticLoss("mse", BrownianBridge(0.5, steps=4), drift, weighting="girsanov", at="0")
        losses.append(criterion(nn.Sequential(first, head), x, y))
    assert not torch.isclose(*losses)
    assert torch.autograd.grad(losses[1], first.weight)[0].any()


@pytest.mark.parametrize(
    ("model", "at", "message"),
    [
        (Text(), "embeding", "no layer 'embeding'. The closest names are: embedding"),
        (lambda *x: x, "head", "must be an nn.Module"),
        (nn.Sequential(*[nn.Identity()] * 2), "0", "ran 2 times"),
        (nn.Sequential(nn.Flatten(0), nn.Identity()), "0", "one entry per row"),
        (nn.Sequential(nn.LSTM(4, 4)), "0", "also returns its state"),
    ],
)
def test_a_layer_that_cannot_be_bridged_is_refused_and_keeps_no_hook(model, at, message):
    with pytest.raises(InputError, match=message):
        EllipticLoss("cross_entropy", at=at)(model, torch.randn(4, 4), ROWS)
    assert not any(part._forward_hooks for part in getattr(model, "modules", list)())


@pytest.mark.parametrize("reentrant", [True, False])
def test_a_layer_inside_a_gradient_checkpoint_gives_an_error_and_no_wrong_gradient(reentrant):
    class Checkpointed(nn.Sequential):
        def forward(self, x):
            return checkpoint(super().forward, x, use_reentrant=reentrant)

    model = Checkpointed(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4))
    for at in "0", "1":
        with pytest.raises((InputError, CheckpointError)):
            EllipticLoss("cross_entropy", at=at)(model, torch.randn(4, 4).requires_grad_(), ROWS).backward()


def test_a_model_that_was_compiled_before_is_bridged_and_not_compiled_at_every_step():
    counter, network = CompileCounter(), nn.Sequential(nn.Identity(), nn.Linear(4, 4))
    model, (criterion, seen), x = (
        torch.compile(network, backend=counter),
        recording(BrownianBridge(0.0, 4), "0"),
        torch.eye(4),
    )
    plain = model(x)
    for _ in range(12):
        loss = criterion(model, x, ROWS)
        torch.testing.assert_close(loss, functional.cross_entropy(network(seen[-1]), seen[-1]))
    assert counter.frame_count <= 4
    assert torch.equal(model(x), plain)


def test_a_layer_of_torchs_transformer_is_probed_under_its_padding_mask():
    class Encoder(nn.TransformerEncoder):
        def forward(self, x, src_key_padding_mask):
            return super().forward(x, src_key_padding_mask=src_key_padding_mask)[:, 0]

    model, x = (
        Encoder(nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), 2),
        (torch.randn(4, 3, 4), IDS == 0),
    )
    criterion = EllipticLoss("cross_entropy", at="layers.0", held_out=(x, ROWS))
    for _ in range(26):
        criterion(model, x, ROWS)
    assert 0 < criterion.stats["held_out_loss"] < 1
    assert torch.backends.mha.get_fastpath_enabled()
