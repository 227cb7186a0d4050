"""The wrappers for a user's own JAX kernel, and the examples that show them."""

import runpy

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import dropcheck
from doc_examples import python_fences
from dropcheck.errors import SetupError
from dropcheck_adapters.jax import (
    wrap,
    wrap_attention,
    wrap_bias_dropout_add,
    wrap_dropout_add_norm,
)
from support import ROOT, judge, subject_of

DOCS = {}
exec("\n".join(python_fences("jax.md")), DOCS)
dropout = DOCS["my_dropout"]
FEW = {"max_shapes": 2, "p_values": (0.3,), "slow": True}


def codes(adapter, check, **options):
    result = judge(adapter, check, **options)
    assert result.status != "unsupported"
    return [finding.code for finding in result.findings]


def test_the_kernel_in_the_docs_passes(tmp_path):
    (tmp_path / "kernel.py").write_text(python_fences("jax.md")[0])

    run = dropcheck.run(f"{tmp_path}/kernel.py:MyDropout", profile="quick", seed=1)

    assert run.failures == []
    passed = {result.check for result in run.results if result.status == "pass"}
    assert {"mask.rate", "seed.fresh_process", "grad.mask", "values.degenerate"} <= passed
    assert run.targets[0].economies == ["max_shapes", "p_values"]


def test_the_example_with_a_recomputed_mask_has_the_right_gradient():
    example = runpy.run_path(str(ROOT / "examples/jax_kernel.py"))
    assert codes(wrap(example["dropout"], **FEW), "grad.mask") == []


def test_a_trait_that_the_user_sets_is_not_called_an_economy():
    traits = subject_of(wrap(dropout, max_shapes=None)).traits
    assert (traits.max_shapes, traits.economies) == (None, ("p_values",))


@pytest.mark.parametrize("wrapper", [wrap, wrap_bias_dropout_add])
def test_every_wrapper_takes_the_keywords_that_are_not_traits(wrapper):
    adapter = wrapper(dropout, backward=False, refuses=lambda shapes, dtype: None)
    hooks = set(subject_of(adapter).description.hooks)
    assert hooks & {"refuses", "backward", "fused_backward"} == {"refuses"}


def test_a_kernel_that_ignores_its_key_fails():
    frozen = wrap(lambda key, *rest: dropout(jax.random.key(0), *rest), **FEW)
    assert codes(frozen, "mask.calls")


def with_rules(forward, backward):
    def kernel(key, x, p, training):
        function = jax.custom_vjp(lambda key, x: dropout(key, x, p, training))
        function.defvjp(
            lambda key, x: (forward(key, x, p, training), key),
            lambda key, dy: (None, backward(key, dy, p, training)),
        )
        return function(key, x)

    return wrap(kernel, **FEW)


def test_a_custom_backward_under_another_key_fails():
    def other_key(key, *rest):
        return dropout(jax.random.fold_in(key, 1), *rest)

    assert codes(with_rules(dropout, other_key), "grad.mask") == ["wrong-mask"]


def test_a_custom_forward_rule_that_forgets_the_scale_fails():
    adapter = with_rules(lambda key, x, p, mode: dropout(key, x, p, mode) * (1 - p), dropout)
    (finding,) = judge(adapter, "grad.mask").findings
    assert "forward rule of a custom_vjp" in finding.message


def test_float64_is_on_only_during_its_own_calls():
    assert codes(wrap(dropout, dtypes=("float64",), **FEW), "grad.mask", dtype="float64") == []
    assert jnp.ones(1).dtype == jnp.float32


def test_a_kernel_that_cannot_be_traced_runs_without_jit():
    def reads_its_key(key, x, p, training):
        rng = np.random.default_rng(np.asarray(jax.random.key_data(key)))
        return x * (rng.random(x.shape) >= p) / (1 - p)

    assert codes(wrap(reads_its_key, jit=False, **FEW), "grad.mask") == []


def test_a_benchmark_times_both_passes():
    forward, backward, _ = wrap(dropout).prepare_benchmark(np.ones(8, np.float32), 0.3)
    assert (forward(), backward()) == (None, None)


def test_a_missing_device_is_an_error():
    with pytest.raises(SetupError, match="cannot use the device 'cpu:99'"):
        wrap(dropout, device="cpu:99")


def bias_dropout_add(key, x, bias, residual, p, training):
    return residual + dropout(key, x + bias, p, training)


def dropout_add_rms_norm(key, x, residual, weight, bias, p, training):
    total = residual + dropout(key, x, p, training)
    return total * jax.lax.rsqrt((total**2).mean(-1, keepdims=True) + 1e-5) * weight + bias, total


@pytest.mark.parametrize(
    "adapter",
    [
        wrap_attention(DOCS["my_attention"], ("causal",), **FEW),
        wrap_bias_dropout_add(bias_dropout_add, **FEW),
        wrap_dropout_add_norm(dropout_add_rms_norm, "rms", **FEW),
    ],
    ids=["attention", "bias-dropout-add", "dropout-add-norm"],
)
@pytest.mark.parametrize("check", ["fused.output", "fused.gradients"])
def test_a_correct_fused_kernel_passes(adapter, check):
    assert codes(adapter, check) == []


def test_a_fused_kernel_that_drops_the_residual_fails():
    def swapped(key, x, bias, residual, p, training):
        return dropout(key, x + bias + residual, p, training)

    assert codes(wrap_bias_dropout_add(swapped, **FEW), "fused.output")
