"""The failure codes, so that a misspelt one in a known issue is refused."""

from difflib import get_close_matches

CODES = frozenset(
    """
    axis biased-high biased-low consumes-numbers dependent depends-on-data depends-on-threads died
    dispersion duplicates factor-lost faint-leak feed-ignored first-element frozen hung
    ignores-seed index-wraps inputs-changed internal keeps-too-few keeps-too-many kept lag lane
    last-element leak lost lost-precision masks-disagree merged mirrored new-process no-gradient
    not-finite not-fused not-identity not-repeated not-restored not-shared one-call one-element
    one-position out-of-bounds outputs-changed overwritten pair pattern position reduced-precision
    removed repeats replicas-differ reseeded rewound seed-lost slice stream-moved stretch
    successive symmetric two-calls unloadable wrong-dtype wrong-gradient wrong-mask wrong-outputs
    wrong-shape wrong-type wrong-unoptimised wrong-value wrong-values
    """.split()  # noqa: SIM905
)
_RAISED = "raised-"
_LIKENESS = 0.8


def likely_meant(code: str) -> str | None:
    """The code of which this is a misspelling, if it is one."""
    if code.lower() in CODES or code.lower().startswith(_RAISED):
        return None
    if code.endswith(("Error", "Exception")):
        return _RAISED + code.replace("_", " ").replace("-", " ").split()[-1]
    return next(iter(get_close_matches(code.lower().replace("_", "-"), CODES, 1, _LIKENESS)), None)
