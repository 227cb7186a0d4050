"""A saved Paddle model under Paddle Inference: optimise it, list it and run it."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from paddle import inference

from dropcheck.adapter import Array
from dropcheck.graphs import Listed

CLEAN_UP = "identity_op_clean_pass"
# Parameters, inputs, outputs and scalar operands: none of them computes anything.
_PLUMBING = ("p", "data", "fetch", "full", "full_int_array", "combine")


class MissingKernel(Exception):
    def __init__(self, message: str, ops: list[Listed]) -> None:
        super().__init__(message)
        self.ops = ops


class SavedModel:
    def __init__(self, save: Callable[[str], object]) -> None:
        """`save` writes the model under the path prefix that it is given."""
        self._folder = TemporaryDirectory()
        self._path = Path(self._folder.name)
        save(str(self._path / "model"))

    def original(self) -> tuple[Any, list[Listed]]:
        """A predictor with every pass off, and the ops that it runs."""
        config = self._config()
        config.switch_ir_optim(False)
        config.disable_onednn()
        return inference.create_predictor(config), _listing(self._path / "model.json")

    def optimised(self, passes: Sequence[str], then_default: bool) -> tuple[Any, list[Listed]]:
        """Raises MissingKernel if the passes fuse ops into one that the CPU cannot run."""
        config = self._config()
        if passes:
            config.enable_custom_passes(list(passes), not then_default)
        with TemporaryDirectory() as cache:
            config.set_optim_cache_dir(cache)
            config.enable_save_optim_model(True)
            saved = Path(cache, "_optimized.json")
            try:
                return inference.create_predictor(config), _listing(saved)
            except RuntimeError as error:
                if "is not registered" in str(error) and saved.exists():
                    raise MissingKernel(str(error), _listing(saved)) from None
                raise

    def _config(self) -> Any:
        config = inference.Config(*(str(self._path / f"model.{e}") for e in ("json", "pdiparams")))
        config.disable_glog_info()
        config.set_cpu_math_library_num_threads(1)
        return config


def predict(predictor: Any, feeds: Mapping[str, Array]) -> list[Array]:
    for name in predictor.get_input_names():
        predictor.get_input_handle(name).copy_from_cpu(feeds[name])
    predictor.run()
    return [predictor.get_output_handle(n).copy_to_cpu() for n in predictor.get_output_names()]


def _listing(path: Path) -> list[Listed]:
    ops = json.loads(path.read_text())["program"]["regions"][0]["blocks"][0]["ops"]
    named = [(op["#"].rpartition(".")[2], op) for op in ops]
    return [
        Listed(name, _values(op["I"]), _values(op["O"]), "dropout" in name)
        for name, op in named
        if name not in _PLUMBING
    ]


def _values(references: list[dict[str, Any]]) -> list[str]:
    """Value 0 stands for an optional operand that is absent."""
    return [f"%{reference['%']}" for reference in references if reference["%"]]
