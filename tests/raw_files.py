"""Small files in the upstream formats, written without fedcore's code."""

import bz2
import gzip
import pickle
import struct

import numpy as np


def pictures(count, *shape, seed=0):
    random = np.random.default_rng(seed)
    return random.integers(256, size=(count, *shape), dtype=np.uint8), np.arange(count) % 10


def write_mnist(folder, packed=True, seed=0, count=200):
    folder.mkdir(parents=True, exist_ok=True)
    for prefix, size in (("train", count), ("t10k", 20)):
        images, labels = pictures(size, 28, 28, seed=seed)
        files = {
            "images-idx3": struct.pack(">IIII", 2051, size, 28, 28) + images.tobytes(),
            "labels-idx1": struct.pack(">II", 2049, size) + labels.astype(np.uint8).tobytes(),
        }
        for stem, content in files.items():
            path = folder / f"{prefix}-{stem}-ubyte{'.gz' * packed}"
            path.write_bytes(gzip.compress(content) if packed else content)
    return pictures(count, 28, 28, seed=seed)


def write_usps(folder):
    folder.mkdir(parents=True, exist_ok=True)
    lines = "10 1:-1 2:1 17:0.6\n1 256:-0.6\n"
    for name in ("usps.bz2", "usps.t.bz2"):
        (folder / name).write_bytes(bz2.compress(lines.encode()))


def write_cifar(folder, binary):
    folder.mkdir(parents=True)
    images, labels = pictures(60, 3, 32, 32)
    for index, stem in enumerate([*(f"data_batch_{k}" for k in range(1, 6)), "test_batch"]):
        part = slice(10 * index, 10 * index + 10)
        flat = images[part].reshape(10, -1)
        if binary:
            records = np.column_stack([labels[part].astype(np.uint8), flat])
            (folder / f"{stem}.bin").write_bytes(records.tobytes())
        else:
            batch = {"data": flat, "labels": labels[part].tolist()}
            (folder / stem).write_bytes(pickle.dumps(batch, protocol=2))
    return images, labels
