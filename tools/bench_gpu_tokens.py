"""Times `inlay generate` on a GPU, sampling included, for decoders of real sizes with made-up weights."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tools import decoder_sizes, made_up_decoder, samples
from tools.compare import Answer
from tools.driver import Inlay, Json
from tools.measure import Table, figure
from tools.samples import Array

DECODERS = {"qwen_0.5b": decoder_sizes.QWEN_HALF_BILLION, "qwen_3b": decoder_sizes.QWEN_THREE_BILLION}
PROMPT, NEW, CHECKED = 512, 100, 3


@dataclass
class Decoder:
    name: str
    bits: int
    inlay: Inlay
    scratch: Path
    error: float = float("nan")

    def file(self, suffix: str) -> Path:
        return self.scratch / f"{self.name}_{self.bits}.{suffix}"

    def generate(self, options: Json, count: int, *flags: str | Path) -> Json:
        flags += ("--prompt", self.file("prompt.npy"), "--new", str(count), "--json")
        figures: Json = json.loads(self.inlay.on_model("generate", self.file("onnx"), None, options, *flags))
        return figures

    def logits(self, options: Json) -> list[Array]:
        path = self.file("logits.npy")
        self.generate(options, CHECKED, "--force", self.file("prompt.npy"), "--logits", path)
        return list(np.load(path))

    def prepare(self, options: Json) -> None:
        """Writes the model, and checks its logits against the processor's, which fills the driver's cache."""
        sizes = DECODERS[self.name]
        made_up_decoder.write(sizes, self.bits, self.file("onnx"))
        np.save(self.file("prompt.npy"), np.random.default_rng(0).integers(sizes.vocabulary, size=PROMPT))
        got = self.logits(options)
        answer = Answer(self.logits({"backends": ["cpu"]}), [samples.FP16_TOLERANCE] * CHECKED)
        answer.check(got)
        self.error = max(answer.errors(got))

    def bytes_per_token(self) -> int:
        """All weights but the embeddings, and the cache."""
        sizes = DECODERS[self.name]
        cache = 4 * sizes.layers * sizes.groups * sizes.head * (PROMPT + NEW // 2)
        return self.file("onnx.data").stat().st_size - 2 * sizes.vocabulary * sizes.width + cache


def report(decoders: list[Decoder], options: Json, rounds: int, bandwidth: float | None) -> None:
    """`bandwidth` is in GB/s."""
    table = Table("After 512 tokens", "Token, ms", "Read, GB/s", "Of the bandwidth", "Error")
    for decoder in decoders:
        token_ms = min(decoder.generate(options, NEW)["token_ms"] for _ in range(rounds))
        rate = decoder.bytes_per_token() / token_ms / 1e6
        share = f"{rate / bandwidth:.0%}" if bandwidth else "-"
        title = f"{decoder.name}, {decoder.bits} bits"
        table.add(title, figure(token_ms), figure(rate), share, f"{decoder.error:.0e}")
