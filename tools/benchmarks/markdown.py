"""Results as Markdown, ready to paste into the docs."""

from collections.abc import Iterable, Mapping, Sequence


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The first column names the row; the others are figures."""
    rule = ["---", *["---:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, rule, *rows])


def timing_table(medians: Mapping[str, Mapping[str, float]]) -> str:
    """Each contender's milliseconds, then the first contender's time over each other's."""
    ours, *others = names = list(next(iter(medians.values())))
    header = ["Work", *(f"{name}, ms" for name in names), *(f"{ours} ÷ {name}" for name in others)]
    rows = [
        [
            work,
            *(f"{seconds[name] * 1000:,.2f}" for name in names),
            *(f"{seconds[ours] / seconds[name]:.2f}" for name in others),
        ]
        for work, seconds in medians.items()
    ]
    return table(header, rows)
