"""A tokenizer whose tokens spell out a text's bytes, so that a run of tokens can be cut from the original."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from tokenizers import CompiledTokenizer, Tokenizer

from gneiss_core.base.errors import GneissError
from gneiss_core.base.hub_client import explaining_failures
from gneiss_core.base.kernels import Offsets
from gneiss_core.base.provenance import STARTER
from gneiss_core.base.storage import expanded
from gneiss_core.classifiers.model_set import TOKENIZER_FILE, fingerprint
from gneiss_core.starter import STARTER_MODELS

GPT2 = "openai-community/gpt2"
PROBE = "Café  au\tlait, e\u0301 中文 😀\n\n x "
# The characters that stand for the 256 bytes in a byte-level vocabulary.
BYTE_ALPHABET = [chr(code) for code in (*range(33, 127), *range(161, 173), *range(174, 324))]


@dataclass(frozen=True)
class ByteTokenizer:
    name: str
    fingerprint: str
    compiled: CompiledTokenizer
    lengths: Offsets  # of each token, in bytes

    @classmethod
    def open(cls, choice: str) -> Self:
        """`starter`, a file, or a name on the hub."""
        path = _file_of(choice)
        try:
            described = _make_lossless(json.loads(path.read_bytes()))
            compiled = Tokenizer.from_str(
                re.sub('"add_prefix_space": true', '"add_prefix_space": false', json.dumps(described))
            ).compile()
        except (OSError, ValueError, TypeError, KeyError) as error:
            raise GneissError(f"{path} is not a tokenizer that can be loaded: {error}") from error
        lengths = {number: len(token) for token, number in compiled.get_vocab().items()}  # a letter stands for a byte
        lengths |= {number: len(token.content.encode()) for number, token in compiled.added_tokens.items()}
        by_id = np.zeros(max(lengths, default=0) + 1, np.int64)
        by_id[list(lengths)] = list(lengths.values())
        tokenizer = cls(choice, fingerprint(path), compiled, by_id)
        if tokenizer.token_ends(tokenizer.encode([PROBE])[0])[-1] != len(PROBE.encode()):
            raise GneissError(
                f"The tokens of {choice} do not cover the text's bytes. "
                "Use a byte-level tokenizer, such as GPT-2's, StarCoder's or Llama 3's."
            )
        return tokenizer

    def encode(self, texts: Sequence[str]) -> list[NDArray[Any]]:
        """A text that the tokenizer rejects has no tokens."""
        try:
            encodings = self.compiled.encode_batch(list(texts), add_special_tokens=False, padding=None, truncation=None)
        except ValueError:
            return [self.encode([text])[0] for text in texts] if len(texts) > 1 else [np.empty(0, np.uint32)]
        return [np.from_dlpack(encoding.ids_dlpack) for encoding in encodings]

    def token_ends(self, ids: NDArray[Any]) -> Offsets:
        """Where in the text each token starts, and where the last ends."""
        return np.concatenate([[0], self.lengths[ids].cumsum()])


def _make_lossless(config: dict[str, Any]) -> dict[str, Any]:
    """Return the tokenizer.json `config` without the options that change or drop bytes of the text."""
    model = config["model"]
    added_tokens = [token | {"lstrip": False, "rstrip": False} for token in config.get("added_tokens", [])]
    if "merges" in model:  # BPE drops a byte that is missing from its vocabulary.
        vocabulary = {token["content"]: token["id"] for token in added_tokens} | model["vocab"]
        if missing := [character for character in BYTE_ALPHABET if character not in vocabulary]:
            model = model | {"vocab": vocabulary | dict(zip(missing, count(max(vocabulary.values(), default=0) + 1)))}
    return config | {"normalizer": None, "added_tokens": added_tokens, "model": model}


def is_at_hand(name: str) -> bool:
    return _cached(name) is not None


def _cached(name: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(name, TOKENIZER_FILE)
    return Path(found) if isinstance(found, str) else None


def _file_of(choice: str) -> Path:
    if choice == STARTER:
        return STARTER_MODELS / TOKENIZER_FILE
    if (path := expanded(choice)).exists():
        return path / TOKENIZER_FILE if path.is_dir() else path
    if (
        not re.fullmatch(r"(\w[\w.-]*/)?\w([\w.-]*\w)?", choice)
        or choice.endswith(".json")
        or re.search(r"--|\.\.", choice)
    ):
        raise GneissError(f"There is no tokenizer at {choice!r}. Name a file, a model on the hub, or starter.")
    from huggingface_hub import hf_hub_download

    try:
        with explaining_failures(f"download the tokenizer of {choice}"):
            return _cached(choice) or Path(hf_hub_download(choice, TOKENIZER_FILE))
    except GneissError as error:
        raise GneissError(f"{error} `--tokenizer starter` needs no network.") from error
