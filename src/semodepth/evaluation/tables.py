"""A result as tables of text, for the terminal and the report alike."""

from typing import Any, NamedTuple

from rich.console import Console
from rich.table import Table as RichTable

from semodepth.evaluation.metrics import METRICS, protocol_named
from semodepth.evaluation.scores import FULL_RANGE_M


class Table(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[str]]


def provenance(result: dict[str, Any]) -> dict[str, str]:
    """What was scored, and how."""
    faults = ", ".join(f"{name} {value:g}" for name, value in (result.get("corruption") or {}).items() if value)
    model = result["weights"] is not None
    facts = {
        "Data": result["data"],
        "Split": None if result["scenes"] and result["split"] == "all" else result["split"],
        "Scenes": ", ".join(result["scenes"]),
        "Cameras": ", ".join(result["cameras"]),
        "Frames": f"{result['frames']:,}" + (f" ({result['skipped']:,} more left out)" if result["skipped"] else ""),
        "Protocol": f"{result['protocol']}: {protocol_named(result['protocol']).description}",
        "Predictions": result.get("predictions"),
        "Weights": model and f"{result['weights']} ({result['device']}, {result['precision']})",
        "Radar": model and ("none" if not result["radar"] else f"corrupted: {faults}" if faults else "as recorded"),
    }
    return {name: value for name, value in facts.items() if value}


def tables(result: dict[str, Any]) -> list[Table]:
    """By cap, by condition where frames differ, by confidence where there is one, and last by distance."""
    headings, full = [heading for heading, _ in METRICS.values()], str(FULL_RANGE_M)

    def cells(metrics: dict[str, float]) -> list[str]:
        return [format(metrics[name], style) for name, (_, style) in METRICS.items()]

    found = [Table("By cap", ["Cap", *headings], [[f"{cap} m", *cells(m)] for cap, m in result["metrics"].items()])]
    if any(part["frames"] < result["frames"] for part in result["conditions"].values()):
        rows = [
            [f"{tag} ({part['frames']})", *cells(part["metrics"][full])] for tag, part in result["conditions"].items()
        ]
        found.append(Table(f"By condition, to {full} m", ["Frames", *headings], rows))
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


def print_result(result: dict[str, Any]) -> None:
    """Write the tables to standard output."""
    for name, value in provenance(result).items():
        print(f"{name + ':':13}{value}")
    for title, headings, rows in tables(result):
        table = RichTable(*headings, box=None, pad_edge=False)
        for column in table.columns[1:]:
            column.justify = "right"
        for row in rows:
            table.add_row(*row)
        print(f"\n{title}")
        Console(width=120).print(table)
