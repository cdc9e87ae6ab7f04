"""Train a small classifier of your own on a dataset, through a stock DataLoader. Needs the `train` extra.

python train_with_torch.py DATASET
"""

import sys

import torch
from torch import nn
from torch.utils.data import DataLoader

import facemill


def main(dataset: str) -> None:
    faces = facemill.open(dataset).torch(where="crop = 'aligned' AND split = 'train'", size_px=32)
    loader = DataLoader(faces, batch_size=16, shuffle=True, num_workers=2, persistent_workers=True)
    model = nn.Sequential(nn.Conv2d(3, 16, 4, stride=4), nn.ReLU(), nn.Flatten(), nn.Linear(1024, len(faces.classes)))
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    for epoch in range(1, 11):
        total = 0.0
        for images, people in loader:
            loss = nn.functional.cross_entropy(model(images), people)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item()
        print(f"epoch {epoch}: loss {total / len(loader):.3f}")


if __name__ == "__main__":  # DataLoader's workers need this guard on macOS and Windows; facemill's do not
    main(*sys.argv[1:])
