"""Triton's interpreter takes code that its compiler would refuse. The compiler needs no GPU."""

import os
import subprocess
import sys

import pytest

from support import ROOT

COMPILE = """
import runpy, sys, torch
torch.cuda.is_available = lambda: True
kernel = runpy.run_path(sys.argv[1])["dropout_kernel"]

import triton
from triton.backends.compiler import GPUTarget
types = "*fp32", "*fp32", "i32", "fp32", "fp32", "i64", "constexpr"
source = triton.compiler.ASTSource(kernel, dict(zip(kernel.arg_names, types)), {"BLOCK": 1024})
print(triton.compile(source, target=GPUTarget("cuda", 90, 32)).asm["cubin"][1:4].decode())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Triton has wheels for Linux only")
def test_the_triton_example_compiles_for_hopper(tmp_path):
    command = [sys.executable, "-c", COMPILE, ROOT / "examples" / "triton_kernel.py"]
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}

    run = subprocess.run(command, env=environment, capture_output=True, text=True)

    assert run.stdout == "ELF\n", run.stderr
