"""Triton's interpreter takes code that its compiler would refuse. The compiler needs no GPU."""

import os
import subprocess
import sys

import pytest

from support import ROOT

COMPILE = """
import runpy, torch, triton
from triton.backends.compiler import GPUTarget
import dropcheck_adapters.torch

# Only the kernels are wanted, as they are on a GPU.
torch.cuda.is_available = lambda: True
dropcheck_adapters.torch.wrap_attention = lambda *arguments, **keywords: None

attention = "i32 i32 i32 fp32 fp32 fp32 i64 i32 16 16"
for example, name, types in [
    ("triton_kernel.py", "dropout_kernel", "*fp32 *fp32 i32 fp32 fp32 i64 1024"),
    ("triton_attention.py", "forward_kernel", "*fp32 " * 5 + attention),
    ("triton_attention.py", "backward_kernel", "*fp32 " * 9 + attention),
]:
    kernel = runpy.run_path(example)[name]
    given = dict(zip(kernel.arg_names, types.split(), strict=True))
    constants = {argument: int(text) for argument, text in given.items() if text.isdigit()}
    signature = given | dict.fromkeys(constants, "constexpr")
    source = triton.compiler.ASTSource(kernel, signature, constants)
    print(triton.compile(source, target=GPUTarget("cuda", 90, 32)).asm["cubin"][1:4].decode())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Triton has wheels for Linux only")
def test_the_triton_examples_compile_for_hopper(tmp_path):
    command = [sys.executable, "-c", COMPILE]
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}

    run = subprocess.run(
        command, cwd=ROOT / "examples", env=environment, capture_output=True, text=True
    )

    assert run.stdout == "ELF\n" * 3, run.stderr
