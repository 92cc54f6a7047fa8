"""Answers each line of its input, with a language model whose key-value cache is brink's state.

python examples/voice/chat.py MODEL

MODEL is a name on Hugging Face or a folder, with model.onnx or onnx/model.onnx. Where a model has neither, export it:

optimum-cli export onnx --model HuggingFaceTB/SmolLM2-135M-Instruct --task text-generation-with-past smollm2
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download
from transformers import AutoTokenizer, TextStreamer

import brink

FILES = ["model.onnx", "onnx/model.onnx"]


class Conversation:
    def __init__(self, path: Path) -> None:
        self.model = brink.compile(path, state="auto")
        self.cached: list[int] = []

    def next_token(self, tokens: list[int]) -> int:
        """The likeliest one after these. Only those that the cache does not hold yet are computed."""
        known = min(len(self.cached), len(tokens) - 1)
        known = next((index for index in range(known) if self.cached[index] != tokens[index]), known)
        if known < len(self.cached):
            self.model.request.truncate_state(known)
        feed = {
            "input_ids": np.array([tokens[known:]]),
            "position_ids": np.arange(known, len(tokens))[None],
            "attention_mask": np.ones((1, len(tokens)), np.int64),
        }
        logits = self.model.infer({port.name: feed[port.name] for port in self.model.inputs})["logits"]
        self.cached = tokens
        return int(logits[0, -1].argmax())

    def reply(self, tokens: list[int], end: int, most: int) -> Iterator[int]:
        for _ in range(most):
            if (token := self.next_token(tokens)) == end:
                return
            tokens = [*tokens, token]
            yield token


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("--tokens", type=int, default=200, help="the most in one answer")
    options = parser.parse_args()
    folder = Path(options.model)
    if not folder.is_dir():
        folder = Path(
            snapshot_download(options.model, allow_patterns=[*FILES, "*model.onnx_data", "*.json", "*.jinja"])
        )
    paths = [folder / name for name in FILES if (folder / name).exists()]
    if not paths:
        parser.error(f"{options.model} has no model.onnx; --help says how to export one")

    tokenizer, conversation = AutoTokenizer.from_pretrained(folder), Conversation(paths[0])
    printer, messages = TextStreamer(tokenizer), []
    for line in sys.stdin:
        messages.append({"role": "user", "content": line.strip()})
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
        answer = []
        for token in conversation.reply(prompt, tokenizer.eos_token_id, options.tokens):
            answer.append(token)
            printer.put(np.array([token]))
        printer.end()
        messages.append({"role": "assistant", "content": tokenizer.decode(answer)})


if __name__ == "__main__":
    main()
