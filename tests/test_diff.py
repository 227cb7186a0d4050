import pytest

from dropcheck import compare
from support import result, run_of

CASE = result("fail").case
TWO_KNOWN = [*result("fail", known="a").findings, *result("fail", known="b").findings]


@pytest.mark.parametrize(
    ("old", "new", "kind", "blocks", "blocks_if_strict"),
    [
        (result(), result("fail"), "new failure", True, True),
        (result(), result("crash"), "new failure", True, True),
        (result("unsupported"), result("error"), "new failure", True, True),
        (result("fail"), result("fail"), "still failing", True, True),
        (result("fail", known="a"), result("fail", code="other"), "new failure", True, True),
        (result("fail", known="a"), result("crash", known="b"), "new failure", True, True),
        (result("fail", known="a"), result("crash", known="a"), "new failure", True, True),
        (result(), result("fail", known="a"), "new failure", True, True),
        (
            result("fail", known="a"),
            result("fail", known="a", findings=TWO_KNOWN),
            "new failure",
            True,
            True,
        ),
        (result("fail"), result("fail", known="a", findings=TWO_KNOWN), "changed", False, False),
        (result("fail", known="a"), result("unsupported"), "lost coverage", True, True),
        (result(cases=90), result(cases=10, left_out=80), "lost coverage", True, True),
        (result(), result(weakened_by=["slow=True"]), "lost coverage", True, True),
        (result("fail", known="a"), result(replayed=[CASE]), "fixed", False, True),
        (result("fail", known="a"), result(), "not seen", False, True),
        (result("fail"), result(replayed=[CASE]), "fixed", False, False),
        (result(), result("warn"), "new warning", False, False),
        (result(observation="+0"), result(observation="-0"), "changed", False, False),
        (result("unsupported"), result(), "new coverage", False, False),
    ],
)
def test_a_change_in_a_cell(old, new, kind, blocks, blocks_if_strict):
    (change,) = compare(run_of(old), run_of(new))
    assert (change.kind, change.blocks(), change.blocks(True)) == (kind, blocks, blocks_if_strict)


@pytest.mark.parametrize("cell", [result(), result("fail", known="a"), result("unsupported")])
def test_the_same_result_is_no_change_even_in_a_new_version(cell):
    assert compare(run_of(cell, version="1"), run_of(cell, version="2")) == []


@pytest.mark.parametrize(
    "now",
    [
        run_of(result(), device="cuda"),
        run_of(result(), traits={"scaling": "downscale"}),
        run_of(result(), complete=False),
        run_of(not_run="no wheel"),
    ],
)
def test_a_change_to_the_whole_target_blocks(now):
    assert compare(run_of(result()), now)[0].kind == "lost coverage"


def test_checks_may_be_spread_over_several_files():
    one, other = result(), result(check="mask.rate")
    assert compare(run_of(one, other), [run_of(one), run_of(other)]) == []
    assert compare([run_of(one), run_of(other)], run_of(one))[0].check == "mask.rate"
