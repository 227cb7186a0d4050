"""The binding against cuDNN's real headers and library. It needs those, but no GPU.

They are a download of 370 MB, so these tests are left to the GPU bundle.
"""

import ctypes
import re
from pathlib import Path

import pytest
from cuda.pathfinder import find_nvidia_header_directory

from dropcheck_adapters.cudnn.library import DATA_TYPES, NCHW, SIGNATURES, CudnnError, Library

pytestmark = pytest.mark.gpu

OPAQUE = r"cudnnHandle_t|cudnn\w+Descriptor_t|cudaStream_t"
C_TYPES = {
    rf"{OPAQUE}|void \*": ctypes.c_void_p,
    rf"({OPAQUE}) \*": ctypes.POINTER(ctypes.c_void_p),
    r"size_t \*": ctypes.POINTER(ctypes.c_size_t),
    "size_t": ctypes.c_size_t,
    "int|cudnnTensorFormat_t|cudnnDataType_t": ctypes.c_int,
    "float": ctypes.c_float,
    "unsigned long long": ctypes.c_ulonglong,
}


@pytest.fixture(scope="module")
def headers():
    folder = find_nvidia_header_directory("cudnn")
    assert folder, "cuDNN's headers are missing: pip install nvidia-cudnn-cu13"
    text = "".join(Path(folder, f"cudnn_{part}.h").read_text() for part in ("graph", "ops"))
    return re.sub(r"/\*.*?\*/|\bconst ", "", text, flags=re.DOTALL)


@pytest.fixture(scope="module")
def library():
    return Library()


def ctype_of(parameter):
    declared = re.sub(r"\w+\s*$", "", parameter).strip()
    [found] = (ctype for pattern, ctype in C_TYPES.items() if re.fullmatch(pattern, declared))
    return found


@pytest.mark.parametrize("name", SIGNATURES)
def test_a_signature_is_the_headers(headers, name):
    [parameters] = re.findall(rf"cudnnStatus_t CUDNNWINAPI\s+{name}\((.*?)\);", headers, re.DOTALL)
    assert SIGNATURES[name] == tuple(map(ctype_of, parameters.split(",")))


def test_the_constants_are_the_headers(headers):
    names = "DATA_FLOAT", "DATA_DOUBLE", "DATA_HALF", "TENSOR_NCHW"
    values = [int(re.search(rf"CUDNN_{name}\s*= (\d+)", headers)[1]) for name in names]
    assert values == [DATA_TYPES["float32"], DATA_TYPES["float64"], DATA_TYPES["float16"], NCHW]


@pytest.mark.parametrize("dtype", DATA_TYPES)
@pytest.mark.parametrize("count", [1, 1000, 2**31 - 1])
def test_the_reserve_space_is_about_one_bit_an_element(library, count, dtype):
    size = library.size("cudnnDropoutGetReserveSpaceSize", library.tensor(count, dtype))
    assert count / 8 <= size < count / 8 + 256


def test_an_empty_tensor_is_refused_by_name(library):
    assert library.version.startswith("9.")
    with pytest.raises(CudnnError, match="cudnnSetTensor4dDescriptor: CUDNN_STATUS_BAD_PARAM"):
        library.tensor(0, "float32")
