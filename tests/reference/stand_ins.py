"""Builds the stand-ins for NVIDIA's driver and cuDNN: `python stand_ins.py FOLDER`."""

import os
import sys
from pathlib import Path

from cuda.pathfinder import find_nvidia_header_directory
from reference_support import HERE, compile_cpp


def build_stand_ins(folder):
    """Returns the environment in which a new process finds them."""
    flags = ("-O1", "-shared", "-fPIC", f"-I{find_nvidia_header_directory('cudart')}")
    for source, name in ("driver", "libcuda.so.1"), ("cudnn", "libcudnn.so.9"):
        compile_cpp(HERE / f"stand_in_{source}.cpp", folder / name, *flags, f"-Wl,-soname,{name}")
    search_path = [str(folder), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
    return {
        "LD_LIBRARY_PATH": os.pathsep.join(search_path),
        "DROPCHECK_CUDNN": str(folder / "libcudnn.so.9"),
    }


if __name__ == "__main__":
    build_stand_ins(Path(sys.argv[1]))
