"""Chats with a language model. Ctrl-C stops an answer, /new starts again, and Ctrl-D leaves.

This half has the tokeniser and the chat template. chat.cpp runs the model.
"""

import argparse
import contextlib
import json
import os
import random
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tools import pretrained
from tools.paths import BUILD
from tools.pretrained import ModelError


def find_model(source: str, file: str | None, precision: str) -> tuple[Path, Path]:
    """The folder with the tokeniser, and the model. Only weights that are not yet in ONNX are exported."""
    if not file and (Path(source).is_dir() or not pretrained.place(source, precision).exists()):
        file = pretrained.ready_made(source, "model.onnx")
    if file:
        folder = pretrained.checkpoint(source, [*pretrained.DESCRIPTIONS, f"{file}*"])
        return folder, folder / file
    folder = pretrained.decoder(source, precision)
    return folder, folder / "model.onnx"


def stop_tokens(folder: Path, tokenizer: Any) -> list[int]:
    """A model may end its turn with another token than the tokeniser's end of text."""
    found = [tokenizer.eos_token_id]
    for name in ("generation_config.json", "genai_config.json"):
        if (folder / name).exists():
            config = json.loads((folder / name).read_text())
            ids = config.get("model", config).get("eos_token_id")
            found += ids if isinstance(ids, list) else [ids]
    return [token for token in found if token is not None]


class Chat:
    def __init__(self, settings: argparse.Namespace) -> None:
        folder, model = find_model(settings.model, settings.file, settings.precision)
        self.tokenizer = pretrained.load("AutoTokenizer", folder)
        if not self.tokenizer.chat_template:
            raise ModelError(f"{settings.model} has no chat template; choose an instruction-tuned model")
        self.settings = settings
        self.opening = [{"role": "system", "content": settings.system}] if settings.system else []
        self.messages = list(self.opening)
        chosen = ("options", "context", "longest", "temperature", "top_p", "seed")
        told = {key: getattr(settings, key) for key in chosen} | {"stop": stop_tokens(folder, self.tokenizer)}
        # In a session of its own, so that Ctrl-C comes only here.
        self.program = subprocess.Popen(
            [BUILD / "examples/chat", model, json.dumps(told)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        self.context = int(self.receive().removeprefix("ready "))

    def send(self, ids: list[int]) -> None:
        assert self.program.stdin
        self.program.stdin.write(" ".join(map(str, ids)).encode() + b"\n")

    def receive(self) -> str:
        assert self.program.stdout
        line = self.program.stdout.readline().decode(errors="replace").strip()
        if not line:
            raise ModelError(f"cannot chat with {self.settings.model}")
        if line.startswith("error "):
            raise ModelError(line.removeprefix("error "))
        return line

    @contextlib.contextmanager
    def interruptible(self) -> Iterator[None]:
        before = signal.signal(signal.SIGINT, lambda *_: self.send([]))
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, before)

    def answer(self, question: str) -> None:
        asked = [*self.messages, {"role": "user", "content": question}]
        prompt = self.tokenizer.apply_chat_template(asked, add_generation_prompt=True, return_dict=False)
        tokens: list[int] = []
        text, shown, start = "", 0, time.perf_counter()
        with self.interruptible():
            self.send(prompt)
            while (line := self.receive()).isdigit():
                tokens.append(int(line))
                text = self.tokenizer.decode(
                    tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False
                )
                complete = text.rstrip("\N{REPLACEMENT CHARACTER}")  # A character may take several tokens.
                print(complete[shown:], end="", flush=True)
                shown = max(shown, len(complete))
        print(text[shown:], flush=True)
        if tokens:
            self.messages = [*asked, {"role": "assistant", "content": text}]
        reason, kept = line.split()
        notes = {
            "stopped": "Stopped.",
            "long": f"The answer was cut at {self.settings.longest} tokens; --longest allows more.",
            "full": f"The context of {self.context} tokens is full. Type /new to start again."
            if self.messages != self.opening
            else f"That takes {len(prompt)} tokens, and the context holds {self.context}.",
        }
        if reason in notes:
            print(f"[{notes[reason]}]", flush=True)
        if self.settings.timing:
            counts = f"{kept} tokens cached, {len(prompt) - int(kept)} read, {len(tokens)} made"
            print(f"[{counts}, in {time.perf_counter() - start:.2f} s]", flush=True)

    def converse(self) -> None:
        at_terminal = sys.stdin.isatty()
        if at_terminal:
            with contextlib.suppress(ImportError):
                import readline  # noqa: F401  Gives input() line editing and a history.
            print(f"{self.settings.model}. Ctrl-C stops an answer, /new starts again, and Ctrl-D leaves.")
        while True:
            line = input("> " if at_terminal else "").strip()
            if line == "/new":
                self.messages = list(self.opening)
            elif line:
                self.answer(line)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev chat", description=__doc__)
    parser.add_argument(
        "model", nargs="?", default=pretrained.SMOLLM2, help="a name on Hugging Face, or a folder"
    )
    parser.add_argument("--precision", choices=pretrained.PRECISIONS, default="int8", help="of an export")
    parser.add_argument("--file", help="a model inside it to run as it is, such as onnx/model_q4.onnx")
    parser.add_argument("--system", help="the system message")
    parser.add_argument("--temperature", type=float, default=0.3, help="0 always takes the likeliest token")
    parser.add_argument("--top-p", type=float, default=0.9)
    parser.add_argument("--seed", type=int, default=random.getrandbits(32))
    parser.add_argument("--longest", type=int, default=1024, help="the most tokens in an answer")
    parser.add_argument("--context", type=int, default=0, help="the most tokens in all, if not the model's")
    parser.add_argument("--options", type=json.loads, default={}, help="Inlay's options, as JSON")
    parser.add_argument("--timing", action="store_true", help="count the tokens and the time of each answer")
    settings = parser.parse_args()
    if settings.longest < 1:
        parser.error("--longest must be at least 1")
    try:
        Chat(settings).converse()
    except ModelError as error:
        sys.exit(str(error))
    except EOFError:
        print(end="\n" * sys.stdin.isatty())
    except KeyboardInterrupt:
        print()
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:
        os._exit(128 + signal.SIGPIPE)


if __name__ == "__main__":
    main()
