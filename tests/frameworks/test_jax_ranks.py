"""JAX over several host devices. Each run is a new process, in which JAX has not yet started."""

import pytest

import dropcheck
from doc_examples import python_fences

SPLITTING_AXES = "filter(None, sharding.spec)"


@pytest.mark.parametrize(
    ("axes_in_the_key", "failing"),
    [
        (SPLITTING_AXES, []),
        ("()", ["ranks.shards"]),
        ("sharding.mesh.axis_names", ["ranks.replicas"]),
    ],
    ids=["as-documented", "one-key-for-all", "a-key-for-each-device"],
)
def test_shard_map_is_judged_by_what_enters_its_key(axes_in_the_key, failing, tmp_path):
    source = python_fences("ranks.md")[1].replace(SPLITTING_AXES, axes_in_the_key)
    # JAX itself would refuse replicas that differ, unless told not to look.
    (tmp_path / "setup.py").write_text(
        source.replace("**specs", f"check_vma={not failing}, **specs")
    )

    only = failing or ["ranks.shards", "ranks.replicas"]
    run = dropcheck.run(f"{tmp_path}/setup.py:MySetup", profile="quick", seed=1, only=only)

    assert {result.status for result in run.results} == {"fail" if failing else "pass"}
