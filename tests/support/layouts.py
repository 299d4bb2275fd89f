"""A known table, written out in a random one of the layouts that instruments and people use."""

from dataclasses import dataclass
from random import Random

import numpy as np

from mcfit.config.settings import DataSource

# In these, | stands for the delimiter.
PREAMBLES = [
    "",
    "Export of run 7",
    "Instrument: model 3000, serial 12345",
    "Gain|10\nRange|0.5\nOperator|kim",
    "Gain|10|dB\nDwell|0.25|s",
    "Started|2024-03-04|10:15:00",
    "gain = 10\ndwell = 0.25",
    "[Settings]\nPoints|30\nMode|y\n[Data]",
    "# gain: 10\n# 2024 03 04",
    "% made by hand",
    "$TIMES:\n600 612\n$DATA:",
    "Calibration\nlow|high\n0.25|9.5\n0.5|9.75\n",
    "Plate|1|2|3\nA|0.5|0.25|0.75\nB|0.5|0.25|0.75\n",
    "--------------------",
    "x is the time and y is the signal",
]
FOOTERS = [
    "",
    "End of export",
    "END",
    "# 30 rows",
    "Elapsed: 12.5 s",
    "\nGain|10\nRange|0.5",
    "Gain|10\nRange|0.5",
    "\nResults\nslope|offset\n0.25|1.5",
    "\nPeaks\nnumber|height|area\n1|0.5|2.5\n2|0.25|1.5",
    "$ROI:\n1\n10 20",
    "====================",
    "Exported 2024-03-04 10:15",
]


@dataclass
class Layout:
    text: str
    source: DataSource
    x: np.ndarray
    y: np.ndarray
    lines: list[int]  # of the rows


def random_layout(random: Random) -> Layout:
    pick, chance = random.choice, lambda share: random.random() < share
    delimiter = pick([",", ",", ";", "\t", "\t", " ", "   ", "|"])
    decimal = "," if delimiter in ";\t" and chance(0.3) else "."
    is_spaced, has_header = delimiter[0] == " ", chance(0.8)
    names = ["x", "y", *random.sample(["n", "z", "id", "day", "remark"], pick([0, 0, 1, 2, 4]))]
    if chance(0.5):
        random.shuffle(names)
    width = pick([0, 12]) if is_spaced else 0

    def line(cells):
        return delimiter.join(cell.rjust(width) for cell in cells)

    def some(texts):
        chosen = random.sample(texts, pick([0, 1, 1, 2, 3]))
        return [each for text in chosen for each in text.replace("|", delimiter).split("\n")]

    def rows(x, y):
        return [line(_cell(name, at, x, y, decimal, gap) for name in names) for at in range(len(x))]

    gap = pick(["NA", "nan"] + [""] * (not is_spaced))
    x, y = _values(random, pick([4, 7, 12, 30, 30, 90, 1500]))
    header = [pick(["", "", "", "# "]) + line(names)] * has_header
    header += pick([[], [], [line(["(s)"] * len(names))], ["-" * 30]]) * has_header
    lines = some(PREAMBLES)
    # With nothing between them, no one could tell other numbers from the table's.
    lines += ["", "Data"] * (not has_header and any(delimiter in each for each in lines))
    lines += header + [""] * chance(0.1)
    breaks = pick([[], [], [""], ["# paused"], header, ["", *header], ["\fPage 2", *header] * has_header])
    numbers, page = [], pick([3, 10, 25]) if len(x) < 100 else 600
    is_rising = bool((x[:-1] < x[1:]).all())
    for at, row in enumerate(rows(x, y)):
        # Where x is in no order, nothing tells a page from another table.
        lines += breaks * (at > 0 and at % page == 0 and is_rising)
        lines.append(row)
        numbers.append(len(lines))
    if names[0] == "id" and chance(0.3):
        lines += [""] * chance(0.5) + [line(["Mean", *["1"] * (len(names) - 1)])]
    elif is_rising and chance(0.3):  # another scan
        title = pick([["", "Scan 2"], ["Scan 2"], ["# Scan 2"], [""] * has_header or ["", "# Scan 2"]])
        lines += title + header + rows(x[: pick([3, len(x)])], y + 100)
    is_unlike = len(names) < 4 and names[0] not in ("id", "remark")
    lines += some(FOOTERS + ["Window|10|20|s\nLimits|0.5|9.5|V"] * is_unlike)
    columns = {} if has_header else {name: names.index(name) + 1 for name in "xy"}
    return Layout("\n".join(lines) + pick(["", "\n"]), DataSource("d", columns=columns), x, y, numbers)


def _values(random: Random, count: int) -> tuple[np.ndarray, np.ndarray]:
    x = random.choice([0, 1, 400]) + random.choice([1, 0.25, 10]) * np.arange(float(count))
    if random.random() < 0.2:
        x = np.array(random.sample(x.tolist(), count))
    digits = random.choice([0, 2, 4])
    y = np.array([round(random.gauss(20, 15), digits) for _ in x])
    if count > 4 and random.random() < 0.3:
        y[random.sample(range(count), 2)] = np.nan
    return x, y


def _cell(name: str, row: int, x: np.ndarray, y: np.ndarray, decimal: str, gap: str) -> str:
    texts = {"id": f"s{row % 3}", "day": f"2024-03-{row % 28 + 1:02}", "remark": "ok" if row % 4 else "low"}
    if name in texts:
        return texts[name]
    value = {"x": x[row], "y": y[row], "n": row + 1, "z": 0.5 + row % 7}[name]
    text = f"{value:.4f}" if value % 1 else f"{value:.0f}"
    return gap if np.isnan(value) else text.replace(".", decimal)


def plain_layout(random: Random) -> Layout:
    """A clean table, with nothing around it, of the doses, labels and readings that are usual."""
    pick, count = random.choice, random.choice([4, 6, 8, 12, 20, 40, 150])
    steps = np.arange(float(count))
    x = pick(
        [
            steps * pick([0.1, 0.5, 1, 10]) + pick([0, 1, 400]),
            1000 / 2 ** (steps % 10),
            10 * (steps // 3),
            steps % 4 * 5,
            np.array([random.uniform(0, 20) for _ in steps]),
            np.append(5 * steps[:-1], 9000),  # a last reading, when all is over
        ]
    ).round(3)
    curve = pick([0 * x + 20, 3 + 0.5 * x, 900 * np.exp(-3 * x / x.max()), 80 * x / (x + x.mean())])
    digits, noise = pick([0, 1, 2, 4]), pick([0.1, 1, 5])
    y = np.array([round(random.gauss(each, noise), digits) for each in curve])
    form = pick(["{:.10g}", f"{{:.{max(digits, 3)}f}}", "{:.9e}"])
    columns = {"x": [f"{each:.10g}" for each in x], "y": list(map(form.format, y))}
    extras = {
        "uncertainty": [f"{1 + abs(each) ** 0.5:.{digits}f}" for each in y],
        "replicate": [str(at % 3 + 1) for at in range(count)],
    }
    labels = pick(
        [
            [f"s{at}" for at in range(count)],
            [str(at + 1) for at in range(count)],
            [f"{'ABCDEFGHIJKLMNOP'[at // 12]}{at % 12 + 1}" for at in range(count)],
            [["wild", "mutant"][2 * at // count] for at in range(count)],
            ["blank" if each == 0 else f"std{at}" for at, each in enumerate(x)],
        ]
    )
    columns = (
        pick([{}, {"sample": labels}]) | columns | dict(random.sample([*extras.items()], pick([0, 1, 2])))
    )
    has_header, delimiter = random.random() < 0.7, pick([",", ",", ";", "\t", " ", "  "])
    align = pick([str, "{:>12}".format, "{:<8}".format]) if delimiter[0] == " " else str
    rows = [columns.keys()] * has_header + list(zip(*columns.values(), strict=True))
    text = "".join(delimiter.join(map(align, row)) + "\n" for row in rows)
    positions = {} if has_header else {name: [*columns].index(name) + 1 for name in "xy"}
    return Layout(
        text, DataSource("d", columns=positions), x, y, [at + 1 + has_header for at in range(count)]
    )
