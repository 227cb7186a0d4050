"""Sequencing for stateless kernels, which take a key for each call."""

import hashlib


class Keyed:
    """Gives an adapter its `seed` hook and a fresh key for each call.

    Reports show that the sequence of calls is then the adapter's work, not the kernel's.
    """

    __seed = 0
    __calls = 0

    def seed(self, seed: int) -> None:
        self.__seed, self.__calls = seed, 0

    def next_key(self, bits: int = 63) -> int:
        """A hash of the seed and the call's number, below 2^bits."""
        digest = hashlib.blake2b(f"{self.__seed} {self.__calls}".encode()).digest()
        self.__calls += 1
        return int.from_bytes(digest, "little") % (1 << bits)
