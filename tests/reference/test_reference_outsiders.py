"""The reference against answers that others produced: Random123, cuRAND and ONNX."""

import ctypes

import numpy as np
import pytest
from reference_support import assert_same_bits

from dropcheck.reference import host, model

ALL_ONES = (0xFFFFFFFF,) * 4
RANDOM123_ANSWERS = [
    ((0, 0, 0, 0), (0, 0), (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)),
    (ALL_ONES, ALL_ONES[:2], (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)),
    (
        (0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344),
        (0xA4093822, 0x299F31D0),
        (0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1),
    ),
]

CURAND_PHILOX = 161
# cuRAND's generator deals one block to each of this many subsequences in turn.
CURAND_SUBSEQUENCES = 65536


def model_philox(counters, key):
    return model.philox(list(np.array(counters, np.uint64).T), key)


def kernel_philox(counters, key):
    blocks = np.array(counters, np.uint32)
    host.library().dropcheck_philox(blocks.ctypes.data, len(blocks), key[0] | key[1] << 32)
    return blocks


@pytest.fixture(scope="module")
def curand_words():
    from cuda.pathfinder import load_nvidia_dynamic_lib

    curand = ctypes.CDLL(load_nvidia_dynamic_lib("curand").abs_path)

    def generate(count, seed, block):
        generator, words = ctypes.c_void_p(), np.empty(count, np.uint32)
        offset = 4 * CURAND_SUBSEQUENCES * block
        assert curand.curandCreateGeneratorHost(ctypes.byref(generator), CURAND_PHILOX) == 0
        assert curand.curandSetPseudoRandomGeneratorSeed(generator, ctypes.c_uint64(seed)) == 0
        assert curand.curandSetGeneratorOffset(generator, ctypes.c_uint64(offset)) == 0
        address = ctypes.c_void_p(words.ctypes.data)
        assert curand.curandGenerate(generator, address, ctypes.c_size_t(count)) == 0
        assert curand.curandDestroyGenerator(generator) == 0
        return words

    return generate


@pytest.fixture(scope="module")
def onnx_cases():
    # Importing the one module registers its cases; `collect_testcases` would build every op's.
    import onnx.backend.test.case.node.dropout

    registered = onnx.backend.test.case.node._NodeTestCases
    return {case.name: case for case in registered if "dropout" in case.name}


@pytest.mark.parametrize("philox", [model_philox, kernel_philox])
@pytest.mark.parametrize(("counter", "key", "answer"), RANDOM123_ANSWERS)
def test_philox_gives_the_random123_answers(philox, counter, key, answer):
    assert philox([counter], key).tolist() == [list(answer)]


@pytest.mark.parametrize("philox", [model_philox, kernel_philox])
@pytest.mark.parametrize(("seed", "block"), [(0, 0), (42, 7), (2**64 - 59, 2**40 + 3)])
def test_philox_gives_the_curand_words(philox, curand_words, seed, block):
    counters = [(block % 2**32, block >> 32, subsequence, 0) for subsequence in range(4096)]
    words = philox(counters, (seed % 2**32, seed >> 32)).ravel()
    np.testing.assert_array_equal(words, curand_words(words.size, seed, block))


@pytest.mark.parametrize(("seed", "first"), [(1, 0), (2**63 + 5, 2**32 - 4)])
def test_an_element_is_kept_until_p_passes_its_curand_word(backend, curand_words, seed, first):
    words = np.concatenate([curand_words(4, seed, first + block) for block in range(8)])
    for threshold in [*words.tolist(), *(words + 1).tolist()]:
        keep = backend.keep_mask(words.size, threshold / 2**32, seed=seed, offset=4 * first)
        np.testing.assert_array_equal(keep, words >= threshold)


def test_the_onnx_backend_cases_are_reproduced(backend, onnx_cases):
    assert len(onnx_cases) == 12
    for name, case in onnx_cases.items():
        [(inputs, outputs)] = case.data_sets
        x = inputs[0]
        p = inputs[1] if len(inputs) > 1 else 0.5
        training = len(inputs) > 2 and inputs[2]
        if not training:
            assert_same_bits(backend.infer(x, p), outputs[0], name)
            continue
        # A case with no mask output has a twin with one, drawn from the same seed.
        twin = onnx_cases[name.removesuffix("_mask") + "_mask"]
        y = backend.apply_mask(x, twin.data_sets[0][1][1], p)
        # Exact, except that ONNX multiplies by the mask and so gives some dropped zeros a sign.
        np.testing.assert_array_equal(y, outputs[0], name)
