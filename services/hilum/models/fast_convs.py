"""Gives a torch network Winograd's convolutions where they are faster, which is on a CPU. Needs torch."""

import math

import torch
from torch import Tensor, nn

from hilum.models.winograd import Tiling

_FEWEST_CHANNELS = 128
_LARGEST_TILE = 6
_FEWEST_TILES = 16
"""With fewer in a batch, reading the larger kernels costs more than is saved."""


def _tiling(length: int) -> Tiling:
    return Tiling(length, math.ceil(length / math.ceil(length / _LARGEST_TILE)))


class WinogradConv(nn.Module):
    def __init__(self, plain: nn.Conv2d, side: int) -> None:
        super().__init__()
        self.plain, self._tiling = plain, _tiling(side)
        self._forward, self._back, self._kernels = map(
            torch.from_numpy, (self._tiling.forward(), self._tiling.back(), self._tiling.kernels(plain.weight.numpy()))
        )

    def forward(self, maps: Tensor) -> Tensor:
        side, points, tiles, lines = self._tiling.length, self._tiling.points, self._tiling.tiles, len(self._forward)
        if maps.shape[2:] != (side, side) or len(maps) * tiles**2 < _FEWEST_TILES:
            return self.plain(maps)
        spread = self._forward @ maps.permute(2, 3, 0, 1).reshape(side, -1)
        spread = torch.bmm(self._forward.expand(lines, -1, -1), spread.view(lines, side, -1))
        spread = spread.view(points, tiles, points, -1).transpose(1, 2).reshape(points**2, -1, maps.shape[1])
        mixed = torch.bmm(spread, self._kernels).view(points, points, tiles, -1).transpose(1, 2)
        gathered = torch.bmm(self._back.expand(lines, -1, -1), mixed.reshape(lines, lines, -1))
        output = (
            (self._back @ gathered.view(lines, -1)).view(side, side, len(maps), -1).permute(2, 0, 1, 3).contiguous()
        )
        return (output if self.plain.bias is None else output.add_(self.plain.bias)).permute(0, 3, 1, 2)


def _replacements(network: nn.Module, example: Tensor) -> dict[str, WinogradConv]:
    """For each convolution that would gain, by its name."""
    names, sides = {module: name for name, module in network.named_modules() if type(module) is nn.Conv2d}, {}

    def note(conv: nn.Conv2d, inputs: tuple[Tensor, ...]) -> None:
        shape = (conv.kernel_size, conv.stride, conv.padding, conv.dilation, conv.groups, conv.padding_mode)
        channels, (rows, columns) = min(conv.in_channels, conv.out_channels), inputs[0].shape[-2:]
        if (
            shape == ((3, 3), (1, 1), (1, 1), (1, 1), 1, "zeros")
            and channels >= _FEWEST_CHANNELS
            and _LARGEST_TILE < rows == columns <= channels // 4
            and not conv._forward_hooks
        ):
            sides[conv] = rows

    hooks = [conv.register_forward_pre_hook(note) for conv in names]
    network(example)
    for hook in hooks:
        hook.remove()
    return {names[conv]: WinogradConv(conv, side) for conv, side in sides.items()}


def speed_up_convs(network: nn.Module, example: Tensor) -> None:
    """For a network whose weights want no gradients. Their 3 x 3 kernels take four to seven times the memory."""
    swaps = _replacements(network, example)
    for name, conv in swaps.items():
        network.set_submodule(name, conv)
    try:
        if swaps:
            network(example[:1].repeat(_FEWEST_TILES // 2**2, 1, 1, 1))
    except (AttributeError, RuntimeError):  # the network reads a layer's fields itself, or needs its maps in order
        for name, conv in swaps.items():
            network.set_submodule(name, conv.plain)
