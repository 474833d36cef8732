"""A small U-Net."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from recipes.training import Residual, conv

WIDTHS = (32, 48, 80, 112)


class UNet(nn.Module):
    """Maps 256 px pictures to 128 px mask logits, one per outline, and to logits of the view.

    The widest level is 64 px, where most of the cost lies; a sub-pixel head restores the edge.
    """

    def __init__(self, outlines: int, views: int) -> None:
        super().__init__()
        levels = list(pairwise(WIDTHS))
        self.stem = nn.Sequential(conv(1, WIDTHS[0], kernel=8, stride=4), Residual(WIDTHS[0]))
        self.down = nn.ModuleList(nn.Sequential(conv(a, b, stride=2), Residual(b)) for a, b in levels)
        self.context = Residual(WIDTHS[-1])
        self.narrow = nn.ModuleList(conv(b, a, kernel=1) for a, b in reversed(levels))
        self.up = nn.ModuleList(conv(a, a) for a, _ in reversed(levels))
        self.masks = nn.Sequential(nn.Conv2d(WIDTHS[0], 4 * outlines, 3, padding=1), nn.PixelShuffle(2))
        self.view = nn.Linear(WIDTHS[-1], views)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        centred = pixels - pixels.mean((2, 3), keepdim=True)
        features = self.stem(centred * torch.rsqrt(centred.square().mean((2, 3), keepdim=True) + 1e-4))
        skips = []
        for down in self.down:
            skips.append(features)
            features = down(features)
        features = self.context(features)
        view = self.view(features.mean((2, 3)))
        for narrow, up in zip(self.narrow, self.up, strict=True):
            features = up(skips.pop() + functional.interpolate(narrow(features), scale_factor=2.0))
        return self.masks(features), view
