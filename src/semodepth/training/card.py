"""The model card that goes with trained weights."""

from collections.abc import Sequence
from pathlib import Path

from semodepth import __version__
from semodepth.nn import Network
from semodepth.training.recipe import Recipe


def model_card(
    recipe: Recipe,
    network: Network,
    frames: Sequence[int],
    step: int,
    scores: dict[str, dict[str, float]],
    chosen: bool,
    comparison: str,
) -> str:
    """`chosen` says that the checkpoint was picked by its validation score. `comparison` is a fine-tune's table."""
    config = recipe.network
    encoder = f"a frozen {config.encoder}, which is not stored here" if network.frozen_parts else config.encoder
    start = (
        ""
        if recipe.init is None
        else f", starting from the weights `{Path(recipe.init).name}`, whose licence also applies"
    )
    lines = [
        "# SemoDepth weights",
        "",
        f"Depth from {config.min_depth:g} to {config.max_depth:g} m from an image and sparse returns, on {encoder}.",
        f"Trained by semodepth {__version__} for {step:,} steps of {recipe.batch} examples{start}.",
        "",
        "| data | frames trained on |",
        "|---|---|",
        *(f"| {source.name} | {count:,} |" for source, count in zip(recipe.data, frames, strict=True)),
    ]
    if scores:
        lines += ["", "| validation data | MAE@80, mm | RMSE@80, mm |", "|---|---|---|"]
        lines += [f"| {name} | {score['mae_mm']:.0f} | {score['rmse_mm']:.0f} |" for name, score in scores.items()]
        how = (
            "was chosen by these scores, which flatters them"
            if chosen
            else "is the latest, and was not chosen by these scores"
        )
        lines += ["", f"This checkpoint {how}."]
    if comparison:
        lines += ["", comparison]
    return (
        "\n".join([*lines, "", recipe.card or "The licence of the training data applies to these weights."]).strip()
        + "\n"
    )
