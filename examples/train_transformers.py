"""Trains a tiny language model on packed rows with the Trainer of transformers. Started again, it
goes on from its last checkpoint.

Usage: train_transformers.py tokens.json
"""

import argparse
from pathlib import Path
from typing import Any

import torch
import transformers

import shardfeed

IGNORED_LABEL = -100


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", help="of tokens in npy, with --length 'len(npy)'")
    parser.add_argument("--batch-size", type=int, default=8, help="rows on each device")
    parser.add_argument("--checkpoints", default="checkpoints", help="a folder")
    parser.add_argument("--context", type=int, default=256, help="tokens")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--save-every", type=int, default=100, help="steps")
    parser.add_argument("--separator", type=int, default=0, help="the token that ends a document")
    parser.add_argument("--vocabulary", type=int, default=50304)
    return parser.parse_args()


def make_model(vocabulary: int) -> Any:
    config = transformers.LlamaConfig(
        vocab_size=vocabulary,
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=1,
        num_attention_heads=4,
        use_cache=False,
    )
    return transformers.LlamaForCausalLM(config)


def model_inputs(row: dict[str, Any]) -> dict[str, Any]:
    """Padding is not predicted, nor is a document's first token. The model shifts the labels."""
    tokens, positions = row["npy"], row["__positions__"].long()
    is_ignored = (row["__segments__"] == 0) | (positions == 0)
    labels = tokens.masked_fill(is_ignored, IGNORED_LABEL)
    return {"input_ids": tokens, "position_ids": positions, "labels": labels}


def main() -> None:
    args = parse_arguments()
    transformers.set_seed(0)
    settings = transformers.TrainingArguments(
        args.checkpoints,
        per_device_train_batch_size=args.batch_size,
        num_train_epochs=args.epochs,
        learning_rate=0.003,
        save_steps=args.save_every,
        logging_strategy="epoch",
        use_cpu=not torch.cuda.is_available(),  # without it, CPU processes do not share gradients
        report_to=[],
        disable_tqdm=True,
    )
    loader = shardfeed.Loader(
        args.manifest,
        sequence_length=args.context,
        separator=args.separator,
        shuffle="window",
        fields="npy",
        framework="torch",
        map=model_inputs,
    )
    trainer = transformers.Trainer(make_model(args.vocabulary), settings, train_dataset=loader)
    trainer.train(resume_from_checkpoint=any(Path(args.checkpoints).glob("checkpoint-*")))


if __name__ == "__main__":
    main()
