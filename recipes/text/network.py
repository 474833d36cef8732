"""A network small enough to look at every pixel of a film."""

from torch import Tensor, nn
from torch.nn import functional

from recipes.training import Residual, conv


class LineFinder(nn.Module):
    """For every second pixel: the logit that it is on the middle of a line of text, and that line's log height."""

    def __init__(self) -> None:
        super().__init__()
        self.strokes = nn.Sequential(conv(1, 16, kernel=4, stride=2), conv(16, 16, stride=2))
        self.words = nn.Sequential(
            conv(16, 32, stride=2),
            Residual(32),
            nn.Conv2d(32, 32, 3, padding=2, dilation=2, bias=False),
            nn.BatchNorm2d(32),
            nn.ReLU(inplace=True),
            conv(32, 16, kernel=1),
        )
        self.head = nn.Sequential(conv(16, 16), nn.Conv2d(16, 8, 1), nn.PixelShuffle(2))

    def forward(self, pixels: Tensor) -> Tensor:
        strokes = self.strokes(pixels)
        words = functional.interpolate(self.words(strokes), scale_factor=2)
        lines: Tensor = self.head(strokes + words)
        return lines
