"""What the recipes of the shipped networks share. Needs torch."""

import math
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn


def conv(inputs: int, outputs: int, *, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    padding = (kernel - stride + 1) // 2
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = conv(width, width)

    def forward(self, features: Tensor) -> Tensor:
        change: Tensor = self.body(features)
        return features + change


def minimise(network: nn.Module, batch_loss: Callable[[], Tensor], steps: int, peak_rate: float) -> None:
    """AdamW with a short warm-up and cosine decay."""
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload, unused-ignore]
    network.train()
    optimiser = torch.optim.AdamW(network.parameters(), peak_rate, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min(1, (step + 1) / 100) * (1 + math.cos(math.pi * step / steps)) / 2
    )
    recent = 0.0
    for step in range(1, steps + 1):
        loss = batch_loss()
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        schedule.step()
        recent += loss.item()
        if step % 100 == 0:
            print(f"step {step}/{steps} loss {recent / 100:.4f}", flush=True)
            recent = 0.0


def export_onnx(network: nn.Module, side: int, outputs: list[str], path: Path) -> None:
    """Write the ONNX file, and the torch weights beside it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(network.state_dict(), path.with_suffix(".pt"))
    torch.onnx.export(
        network.eval(),
        (torch.zeros(2, 1, side, side),),
        str(path),
        input_names=["pixels"],
        output_names=outputs,
        dynamic_axes={name: {0: "batch"} for name in ["pixels", *outputs]},
        dynamo=False,  # the newer exporter writes source paths into the file
    )


def export_for_any_size(network: nn.Module, example: Tensor, output: str, path: Path) -> None:
    """The same, for a network that takes one picture of any size and gives a map."""
    torch.save(network.state_dict(), path.with_suffix(".pt"))
    torch.onnx.export(
        network.eval(),
        (example,),
        str(path),
        input_names=["pixels"],
        output_names=[output],
        dynamic_axes={"pixels": {2: "height", 3: "width"}, output: {2: "rows", 3: "columns"}},
        dynamo=False,
    )
