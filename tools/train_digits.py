"""Trains examples/digits.onnx, and writes a few digits that it never saw to examples/digit_samples.hpp.

The data is "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (UCI Machine Learning
Repository, CC BY 4.0), in the copy that scikit-learn ships: 1,797 pictures of 8x8 cells, valued 0 to 16.
"""

import onnx
import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn

from tools.networks import Network, export
from tools.paths import CACHE, ROOT

CREDIT = (
    '"Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak',
    "(UCI Machine Learning Repository, CC BY 4.0)",
)
HELD_OUT = 360
SHOWN = 8
EPOCHS = 12
BATCH = 32


def block(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU())


def train(pictures: Tensor, labels: Tensor) -> nn.Module:
    layers = (block(1, 16), block(16, 32), nn.MaxPool2d(2), block(32, 32), nn.Flatten(), nn.Dropout(0.3))
    model = nn.Sequential(*layers, nn.Linear(32 * 4 * 4, 10))
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    steps = EPOCHS * -(-len(labels) // BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, max_lr=5e-3, total_steps=steps)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(labels)).split(BATCH):
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(pictures[batch]), labels[batch]).backward()
            optimiser.step()
            schedule.step()
    return nn.Sequential(model, nn.Softmax(dim=1)).eval()


def write_model(model: nn.Module, example: Tensor, accuracy: str) -> None:
    draft = CACHE / "models" / "digits.onnx"
    export(Network(model, {"pixels": example}, ("probabilities",)), draft)
    proto = onnx.load(draft)
    # The exporter records stack traces, with the paths of the machine that it ran on.
    graph = proto.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        del part.metadata_props[:]
    onnx.helper.set_model_props(proto, {"data": " ".join(CREDIT), "accuracy": accuracy})
    onnx.save(proto, ROOT / "examples/digits.onnx")


def write_samples(pictures: Tensor, labels: Tensor) -> None:
    cells = ("".join("0123456789abcdefg"[int(cell)] for cell in picture.flatten()) for picture in pictures)
    rows = [f'    {{{label}, "{text}"}},' for label, text in zip(labels.tolist(), cells, strict=True)]
    lines = [
        "#pragma once\n",
        "// Written by `./dev train`. These digits were held out of training. They are from",
        f"// {CREDIT[0]}\n// {CREDIT[1]}.\n",
        "struct DigitSample {\n  int label;",
        "  /// 8x8 cells, each a base-17 digit that counts ink.\n  const char* cells;\n};\n",
        "inline constexpr DigitSample digit_samples[] = {",
        *rows,
        "};\n",
    ]
    (ROOT / "examples/digit_samples.hpp").write_text("\n".join(lines))


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    data = load_digits()
    order = torch.randperm(len(data.target))
    pictures = torch.tensor(data.images, dtype=torch.float32)[order, None]
    labels = torch.tensor(data.target)[order]

    model = train(pictures[HELD_OUT:], labels[HELD_OUT:])
    right = int((model(pictures[:HELD_OUT]).argmax(1) == labels[:HELD_OUT]).sum())
    accuracy = f"{right} of {HELD_OUT} held-out digits"
    print(accuracy)
    write_model(model, pictures[:1], accuracy)
    write_samples(pictures[:SHOWN], labels[:SHOWN])


if __name__ == "__main__":
    main()
