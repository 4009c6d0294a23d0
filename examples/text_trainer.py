"""Text: EllipticTrainer stands where Hugging Face's Trainer stood. This downloads MiniLM."""

import tempfile

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer, TrainingArguments

from elliptic_loss import EllipticTrainer

NAME = "sentence-transformers/all-MiniLM-L6-v2"
TOPICS = (
    "dog cat horse wolf tiger sheep rabbit zebra lion goat monkey deer",
    "piano violin guitar flute trumpet drum cello harp banjo clarinet saxophone trombone",
)


def sentences(tokenizer, part):
    return [
        {**tokenizer(form.format(word)), "labels": label}
        for label, words in enumerate(TOPICS)
        for word in words.split()[part]
        for form in ("a {}", "I saw the {} there", "what a fine {} that was, they said")
    ]


def main():
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(NAME)
    model = AutoModelForSequenceClassification.from_pretrained(NAME, num_labels=2)
    training, held_out, test = (sentences(tokenizer, part) for part in (slice(7), slice(7, 9), slice(9, 12)))
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(folder, max_steps=20, learning_rate=1e-4, save_strategy="no")
        trainer = EllipticTrainer(
            model, arguments, train_dataset=training, eval_dataset=held_out, processing_class=tokenizer
        )
        trainer.train()
        found = trainer.predict(test)
    return (found.predictions.argmax(1) == found.label_ids).mean()


if __name__ == "__main__":
    print(f"Accuracy: {main():.2f}")
