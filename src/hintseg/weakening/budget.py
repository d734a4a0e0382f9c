"""How many images get each kind of hint."""

import math
from collections.abc import Mapping
from itertools import accumulate, pairwise

from hintseg.errors import HintsegError
from hintseg.hints import KINDS

PRICES: dict[str, float] = {"tag": 1, "point": 6, "box": 12}
"""Per image, as in WISH."""


def allocate(
    images: int, mix: Mapping[str, float], budget: float | None = None, prices: Mapping[str, float] | None = None
) -> dict[str, int]:
    """Images per kind. `mix` gives shares of all the images, or with a budget, shares of that."""
    _check(mix, "--mix")
    total = sum(mix.values())
    if not total:
        raise HintsegError("--mix has no share above 0. Give one, as in --mix point=1.")
    shares: dict[str, float] = {kind: mix[kind] / total for kind in KINDS if mix.get(kind)}
    if budget is None:
        if prices:
            raise HintsegError("--prices has no effect without a budget. Add --budget, or leave the prices out.")
        edges = [round(images * share) for share in accumulate(shares.values(), initial=0.0)]
        return {kind: end - start for kind, (start, end) in zip(shares, pairwise(edges), strict=True)}
    counts = _bought(shares, budget, {**PRICES, **(prices or {})})
    if not 0 < (bought := sum(counts.values())) <= images:
        raise HintsegError(
            f"A budget of {budget:g} buys hints for {bought} images, and {images} have masks. "
            f"{'Lower' if bought else 'Raise'} --budget."
        )
    return counts


def _bought(shares: dict[str, float], budget: float, prices: dict[str, float]) -> dict[str, int]:
    """Each share is rounded to the nearest image, and the cheapest kind gets what is left, as in WISH's tables."""
    _check(prices, "--prices")
    if not 0 < budget < math.inf:
        raise HintsegError(f"--budget is {budget:g}. Give a number above 0.")
    for kind in shares:
        if not prices.get(kind):
            raise HintsegError(f"A {kind} hint needs a price per image above 0. Give one, as in --prices {kind}=20.")
    cheapest = min(shares, key=prices.__getitem__)
    counts = {kind: 0 if kind == cheapest else round(budget * share / prices[kind]) for kind, share in shares.items()}
    left = budget - sum(count * prices[kind] for kind, count in counts.items())
    return counts | {cheapest: max(0, round(left / prices[cheapest]))}


def _check(numbers: Mapping[str, float], option: str) -> None:
    for kind, number in numbers.items():
        if kind not in KINDS:
            raise HintsegError(f"{option} names '{kind}', which is not a kind of hint. Use {', '.join(KINDS)}.")
        if not 0 <= number < math.inf:
            raise HintsegError(f"{option} gives {kind} the value {number:g}. Give a number that is not negative.")
