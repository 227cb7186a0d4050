"""Draws the masks of a Stream from a target."""

from collections.abc import Iterator

import numpy as np

from dropcheck.adapter.traits import Layout, Shape, Traits
from dropcheck.checks.kit.subject import Subject
from dropcheck.dtypes import Mask, bits
from dropcheck.inputs.cases import Stream
from dropcheck.inputs.tensors import lay_out, nonzero


class Probe:
    """Reveals masks of one shape by feeding ones."""

    def __init__(self, subject: Subject, shape: Shape, layout: Layout = "contiguous") -> None:
        self._subject = subject
        one = np.ones((), subject.dtype)
        tensor = lay_out(np.broadcast_to(one, subject.traits.widen(shape)), layout)
        self._x, self._storage, self._one = tensor.array, bits(tensor.storage), bits(one)[()]

    def mask(self, p: float, training: bool = True) -> Mask:
        """The independent elements of the next mask, flat."""
        # Refilled every time: a kernel that writes to its input is another check's finding.
        self._storage.fill(self._one)
        keep = nonzero(self._subject.forward(self._x, p, training)[0])
        traits = self._subject.traits
        return (traits.narrow(keep) if traits.shared_axes else keep).ravel()


def scatter(seed: int, traits: Traits) -> int:
    """A random-looking permutation of the seeds: each step can be undone, so none comes twice."""
    for odd in 0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35:
        seed = traits.fit_seed(seed * odd + 1)
        seed ^= seed >> (traits.seed_bits // 2)
    return seed


def masks(subject: Subject, case: Stream) -> Iterator[Mask]:
    probe = Probe(subject, case.shape, case.layout)
    if case.reseed != "never":
        for index in range(case.skip, case.skip + case.calls):
            seed = subject.traits.fit_seed(case.seed + index)
            subject.seed(seed if case.reseed == "consecutive" else scatter(seed, subject.traits))
            yield probe.mask(case.p)
        return
    subject.seed(case.seed)
    for index in range(case.skip + case.calls):
        mask = probe.mask(case.p)
        if case.between == "eval":
            probe.mask(case.p, training=False)
        elif case.between == "p=0":
            probe.mask(0.0)
        elif case.between == "empty":
            Probe(subject, (0,)).mask(case.p)
        if index >= case.skip:
            yield mask


def sample(subject: Subject, case: Stream, columns: int | None = None) -> Mask:
    """One mask a row, cut to its first `columns` elements if given."""
    width = min(columns or case.size, case.size)
    rows = np.empty((case.calls, width), np.bool_)
    for index, mask in enumerate(masks(subject, case)):
        rows[index] = mask[:width]
    return rows
