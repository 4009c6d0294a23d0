"""Text: token ids cannot be mixed, so bridge a Hugging Face model's embeddings, through inputs_embeds."""

import torch
from transformers import BertConfig, BertForSequenceClassification

from elliptic_loss import BrownianBridge


def previous_row(x, y):
    """In a shuffled batch this is a random partner, and one whose attention mask we can find."""
    return torch.arange(len(x), device=x.device).roll(1)


def bridged_loss(model, bridge, input_ids, attention_mask, labels):
    # Padding is zeroed, so that a short text adds nothing beyond its end.
    embeddings = model.get_input_embeddings()(input_ids) * attention_mask[:, :, None]
    points, targets = bridge(embeddings, labels)
    # A point holds both ends' tokens. With its start's mask alone, it would carry the label of a
    # longer partner without the words that earn it.
    mask = attention_mask | attention_mask[previous_row(input_ids, labels)]
    logits = model(inputs_embeds=points, attention_mask=mask.repeat(bridge.steps, 1)).logits
    return torch.nn.functional.cross_entropy(logits, targets)


def texts(rows):
    """Padded token ids of varied length, in which each class has its own ten words."""
    labels = torch.randint(2, (rows,))
    mask = (torch.arange(8) < torch.randint(3, 9, (rows, 1))).long()
    return (torch.randint(1, 11, (rows, 8)) + 10 * labels[:, None]) * mask, mask, labels


def tiny_model():
    """Stands in for AutoModelForSequenceClassification.from_pretrained(name, num_labels=2)."""
    config = BertConfig(
        vocab_size=21, hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32
    )
    return BertForSequenceClassification(config)


def main():
    torch.manual_seed(0)
    model = tiny_model().train()
    # σ is in the units of the embeddings, which are far smaller than 1.
    spread = model.get_input_embeddings().weight.std().item()
    bridge = BrownianBridge(sigma=0.5 * spread, num_classes=2, pairing=previous_row)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    for _ in range(40):
        optimizer.zero_grad()
        bridged_loss(model, bridge, *texts(16)).backward()
        optimizer.step()
    input_ids, mask, labels = texts(200)
    with torch.no_grad():
        return (model.eval()(input_ids, attention_mask=mask).logits.argmax(1) == labels).float().mean().item()


if __name__ == "__main__":
    print(f"Accuracy: {main():.2f}")
