"""Decides which lever gets the next round."""

from collections.abc import Sequence

from compiler_opt.search.campaign import Campaign, Lever

# Flags come first, since they change what every other move is worth.
_FLAGS_SHARE = 0.25
# Inlining spoils steps, so it comes before them, and leaves them this much.
_STEPS_SHARE = 0.45
# What steps are taken to yield at the end of their share, over a whole budget.
_STEPS_MARGINAL_SAVING = 0.008


def ranked(levers: Sequence[Lever], campaign: Campaign) -> list[Lever]:
    """Those that still have moves, best first. A lever that cannot pay passes."""
    search, allowance = campaign.search, campaign.allowance
    expected = _STEPS_MARGINAL_SAVING * campaign.baseline.size.flash / allowance.whole
    steps_rate = search.rates.get("steps", expected)
    inlining_rate = search.rates.get("inlining", float("inf"))
    order = ["steps", "flags", "inlining"]
    if allowance.share_left > _STEPS_SHARE and inlining_rate >= steps_rate:
        order.insert(0, "inlining")
    has_room = search.spent.get("flags", 0) < _FLAGS_SHARE * allowance.whole
    if has_room and allowance.share_left > _STEPS_SHARE:
        order.insert(0, "flags")
    alive = (lever for lever in levers if not lever.is_exhausted)
    return sorted(alive, key=lambda lever: order.index(lever.name))
