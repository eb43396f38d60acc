"""A result as tables of text, for the terminal and the report alike."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from rich.console import Console
from rich.table import Table as RichTable

from semodepth.evaluation.metrics import METRICS, protocol_named
from semodepth.evaluation.scores import FULL_RANGE_M
from semodepth.io.files import printable

_HEADINGS = [heading for heading, _ in METRICS.values()]
_OBJECT_HEADINGS = ["Within 10%", "Over 50% too far"]


class Table(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[str]]


def provenance(result: dict[str, Any]) -> dict[str, str]:
    """What was scored, and how."""
    model, chosen = result["weights"] is not None, result["frames"] + result["skipped"]
    facts = {
        "Data": result["data"],
        "Split": None if result["scenes"] and result["split"] == "all" else result["split"],
        "Scenes": ", ".join(result["scenes"]),
        "Cameras": ", ".join(result["cameras"]),
        "Frames": f"{result['frames']:,}" + (f" ({result['skipped']:,} more left out)" if result["skipped"] else ""),
        "Chosen": chosen < result["selected"]
        and f"{chosen:,} of {result['selected']:,}, in steps of {result['every']}",
        "Protocol": f"{result['protocol']}: {protocol_named(result['protocol']).description}",
        "Predictions": result.get("predictions"),
        "Weights": model
        and f"{result['weights']} ({result['device']}, {result['precision']}{', fast' * result['fast']})",
        "Video": result.get("video") and f"{result['frames_with_past']:,} frames used those before them",
        "Radar": model and _radar(result),
    }
    return {name: value for name, value in facts.items() if value}


def _radar(result: dict[str, Any]) -> str:
    if not result["radar"]:
        return "none"
    faults = ", ".join(f"{name} {value:g}" for name, value in (result["corruption"] or {}).items() if value)
    some = f", in view in {result['frames_with_radar']:,} of {result['frames']:,} frames"
    return (f"corrupted: {faults}" if faults else "as recorded") + some * (
        result["frames_with_radar"] < result["frames"]
    )


def label(result: dict[str, Any]) -> str:
    """The method's name in a comparison."""
    return str(result.get("predictions") or result["weights"])


def comparison(results: Sequence[dict[str, Any]]) -> Table:
    """Several methods' scores on the same frames, one row each."""
    objects = bool(results[0].get("objects", {}).get("count"))
    headings = ["Method", *_HEADINGS, *(f"Objects {name.lower()}" for name in _OBJECT_HEADINGS * objects)]
    rows = [
        [label(each), *_cells(each["metrics"][str(FULL_RANGE_M)]), *(_object_cells(each["objects"]) if objects else ())]
        for each in results
    ]
    return Table(f"Side by side, to {FULL_RANGE_M} m", headings, rows)


def tables(result: dict[str, Any]) -> list[Table]:
    """By cap, by condition where frames differ, objects and confidence where there are any, and last by distance."""
    full = str(FULL_RANGE_M)
    found = [Table("By cap", ["Cap", *_HEADINGS], [[f"{cap} m", *_cells(m)] for cap, m in result["metrics"].items()])]
    if any(part["frames"] < result["frames"] for part in result["conditions"].values()):
        rows = [
            [f"{tag} ({part['frames']})", *_cells(part["metrics"][full])] for tag, part in result["conditions"].items()
        ]
        found.append(Table(f"By condition, to {full} m", ["Frames", *_HEADINGS], rows))
    if (objects := result.get("objects")) and objects["count"]:
        found.append(
            Table("Objects", ["Count", *_OBJECT_HEADINGS], [[f"{objects['count']:,}", *_object_cells(objects)]])
        )
    if confident := result.get("confident"):
        kept = {"all": result["metrics"][full], f"most confident {1 - confident['dropped']:.0%}": confident}
        rows = [[name, f"{metrics['mae_mm']:.0f}"] for name, metrics in kept.items()]
        found.append(Table(f"By confidence, to {full} m", ["Pixels", "MAE (mm)"], rows))
    rows = [
        [
            f"{band['from_m']}-{band['to_m']} m",
            f"{band['pixels']:,}",
            f"{band['mae_mm']:.0f}",
            f"{band['bias_mm']:+.0f}",
        ]
        for band in result["distances"]
    ]
    return [*found, Table("By distance", ["True depth", "Pixels", "MAE (mm)", "Bias (mm)"], rows)]


def _cells(metrics: dict[str, float]) -> list[str]:
    return [format(metrics[name], style) for name, (_, style) in METRICS.items()]


def _object_cells(objects: dict[str, float]) -> list[str]:
    return [f"{objects[name]:.0%}" for name in ("within_10", "missed")]


def print_results(results: Sequence[dict[str, Any]]) -> None:
    """Write each result's tables to standard output, and last a comparison if there are several."""
    for index, result in enumerate(results):
        print(end="\n\n" * bool(index))
        for name, value in provenance(result).items():
            print(f"{name + ':':13}{printable(value)}")
        for table in tables(result):
            _print_table(table)
    if len(results) > 1:
        _print_table(comparison(results))


def _print_table(table: Table) -> None:
    drawn = RichTable(*table.headings, box=None, pad_edge=False)
    for column in drawn.columns[1:]:
        column.justify = "right"
    for row in table.rows:
        drawn.add_row(*map(printable, row))
    print(f"\n{table.title}")
    Console(width=1000, markup=False, emoji=False).print(drawn)
