"""Hashes of rows of numbers, and of text. Stored files hold them, so they must never change."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.uint64]
GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def scramble(words: Words) -> Words:
    """Scramble in place, one to one, with the output function of SplitMix64."""
    words ^= words >> 30
    words *= 0xBF58476D1CE4E5B9
    words ^= words >> 27
    words *= 0x94D049BB133111EB
    words ^= words >> 31
    return words


def row_hashes(columns: Iterable[NDArray[Any]]) -> Words:
    """A word for each row, from columns of unsigned integers such as the bits of floats."""
    total = np.zeros(1, np.uint64)
    for words in columns:
        total = total ^ (total >> np.uint64(29)) ^ words
        total *= GOLDEN
    return total


def text_hashes(texts: Iterable[str]) -> Words:
    encoded = (text.encode(errors="backslashreplace") for text in texts)
    data = b"".join([hashlib.blake2b(text, digest_size=8).digest() for text in encoded])
    return np.frombuffer(data, "<u8").astype(np.uint64)
