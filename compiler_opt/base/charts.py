"""Draws learning curves."""

import io
from collections.abc import Callable
from typing import Any


def savings_chart(draw: Callable[[Any], None]) -> bytes:
    """Curves of the saving against compiles, as an SVG image."""
    from matplotlib.figure import Figure  # It takes a second to import.

    figure = Figure(figsize=(8, 3.2), layout="constrained")
    draw(axes := figure.subplots())
    axes.axhline(0, color="grey", linewidth=0.8)
    axes.set(xlabel="compiles", ylabel="size saved (%)", xlim=(0, None))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    image = io.BytesIO()
    figure.savefig(image, format="svg", metadata={"Date": None})
    return image.getvalue()
