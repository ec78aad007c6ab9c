"""Two producers generate samples while a trainer learns from them, through one directory.

Usage: python daemons.py [SAMPLES]
"""

import multiprocessing
import sys
import tempfile

import numpy as np

import shardfeed

CLASSES, FEATURES = 10, 32
CENTRES = np.random.default_rng(0).normal(size=(CLASSES, FEATURES))


def produce(queue: str, name: str, count: int) -> None:
    """Publishes noisy points around their classes' centres, and pauses if the trainer is behind."""
    random = np.random.default_rng(list(name.encode()))
    pattern = f"{queue}/{name}-%06d.tar"
    with shardfeed.Writer(pattern, max_count=250, max_waiting=8, first_shard="auto") as writer:
        for number in range(count):
            label = random.integers(CLASSES)
            point = (CENTRES[label] + random.normal(size=FEATURES)).astype(np.float32)
            writer.write({"__key__": f"{name}-{number:07}", "npy": point, "cls": label})


def train(queue: str, count: int) -> None:
    """Fits a linear classifier. Each shard is deleted once its last batch has been used."""
    weights = np.zeros((FEATURES, CLASSES))
    with shardfeed.Loader(
        queue, mode="unlink", shuffle="window", batch_size=50, decode=True, limit=count, timeout=60
    ) as loader:
        seen = 0
        for step, batch in enumerate(loader):
            points, labels = batch["npy"], batch["cls"]
            scores = np.exp(points @ weights)
            chances = scores / scores.sum(axis=1, keepdims=True)
            weights -= 0.1 * points.T @ (chances - np.eye(CLASSES)[labels]) / len(labels)
            seen += len(labels)
            if step % 20 == 0:
                loss = -np.log(chances[np.arange(len(labels)), labels]).mean()
                print(f"step {step}: loss {loss:.3f}")
    print(f"trained on {seen} samples")


def main() -> None:
    each = int(sys.argv[1]) // 2 if len(sys.argv) > 1 else 5000
    with tempfile.TemporaryDirectory() as queue:
        producers = [
            multiprocessing.Process(target=produce, args=(queue, name, each), daemon=True)
            for name in ("north", "south")
        ]
        for producer in producers:
            producer.start()
        train(queue, 2 * each)
        for producer in producers:
            producer.join()


if __name__ == "__main__":
    main()
