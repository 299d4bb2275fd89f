"""Configs as people type them, and the messages for those that cannot work."""

import io
import json
import math
import os
import pickle
from functools import partial
from pathlib import Path
from random import Random

import numpy as np
import pytest
import yaml

from mcfit.cli.options import split_override
from mcfit.config.read import read_config
from mcfit.config.yaml_text import parse_yaml
from mcfit.errors import InputError
from mcfit.limits import MAX_CONFIG_BYTES

MODEL = "model: y = a\n"


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(text, *overrides, encoding="utf-8", **options):
        Path("fit.yaml").write_bytes(text.encode(encoding))
        return read_config("fit.yaml", list(map(split_override, overrides)), **options)

    return read


def texts(entries):
    return {name: entry.text for name, entry in entries.items()}


def test_defaults(read):
    config = read(MODEL)
    assert (config.sampler, config.ess, config.thin, config.interval) == ("auto", 4000, 1, 0.95)
    assert config.datasets[0].data.file == ""
    assert read("log_likelihood: -u^2").datasets[0].data is None


def test_numbers_as_typed(read):
    config = read(
        MODEL + "Iterations: 1e5\nburn: 010\nproposal_widths: {no: 1e-3}\nseed: 12345678901234567891"
    )
    assert (config.iterations, config.burn, config.seed) == (100_000, 10, 12345678901234567891)
    assert config.proposal_widths == {"no": (0.001, "fit.yaml, line 4")}
    assert config.sampler == "metropolis"


@pytest.mark.parametrize(
    "priors",
    [
        " {A[s]: uniform(0, max(1, 2)), on: flat}",
        "\n\tA[s]:\tuniform(0, max(1, 2))\n\ton: flat  # why (not, though)",
        "\n\tA[s]: uniform(0, max(1, 2))\n  on: flat\n```",
        "\n  <<: {on: positive, 'A[s]': 'uniform(0, max(1, 2))'}\n  on: flat",
    ],
)
def test_priors_as_typed(read, priors):
    assert texts(read(f"{MODEL}priors:{priors}").priors) == {"A[s]": "uniform(0, max(1, 2))", "on": "flat"}


@pytest.mark.parametrize(
    "model", ["`U: #1` = a", "y = a * `U #1`", "y = models.py:pulse(t, A)", 'y = A["K12A"] * x']
)
def test_formulas_as_typed(read, model):
    assert read(f"model: {model}").datasets[0].model == (model, "fit.yaml, line 1")


@pytest.mark.parametrize(
    ("line", "key", "value"),
    [
        ("file: -", "file", "-"),
        ('file: "new\\table.csv"', "file", "new/table.csv"),
        ("decimal: ,", "decimal", ","),
        ("delimiter: |", "delimiter", "|"),
        ("delimiter: ;", "delimiter", ";"),
        ('delimiter: "\\t"', "delimiter", "\t"),
        ("delimiter: '\t'", "delimiter", "\t"),
        ("delimiter: tab", "delimiter", "\t"),
        ("after: [Data]  # the marker", "after", "[Data]"),
        ("after: >>>Results:", "after", ">>>Results:"),
        ("sheet: 2024", "sheet", "2024"),
        ("transpose: yes", "transpose", True),
        ("dates: day-first", "dates", "day_first"),
        ("columns: {x: 4, y: '450', z: %T}", "columns", {"x": 4, "y": "450", "z": "%T"}),
    ],
)
def test_data_keys(read, line, key, value):
    assert getattr(read(f"{MODEL}data:\n  {line}\n").datasets[0].data, key) == value


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "label", [r'"$\tau$ (µs)"' + "\r\nseed: 1 # typed", r'"$\\tau$ (µs)"', r"$\tau$ (µs)"]
)
def test_labels_and_encodings(read, encoding, label):
    assert read(f"{MODEL}labels:\r\n  tau: {label}\r\n", encoding=encoding).labels == {"tau": r"$\tau$ (µs)"}


def test_overrides(read):
    config = read(
        MODEL + "data: d.csv\nSeed: 1\nburn: 5\nnoise: normal(s)",
        *["priors.A=uniform(0, 1)", "data.columns.x=4", "seed=1e2", "burn=", "noise.ar1=r", "start.A[0.5]=2"],
    )
    assert config.priors == {"A": ("uniform(0, 1)", "`overrides` priors.A")}
    assert (config.seed, config.burn, list(config.start)) == (100, None, ["A[0.5]"])
    assert config.plain["data"] == {"file": "d.csv", "columns": {"x": 4}}
    assert config.plain["noise"] == {"distribution": "normal(s)", "ar1": "r"}


def test_files_are_relative_to_the_config_except_for_the_data_option(tmp_path):
    (path := tmp_path / "fit.yaml").write_text("model: line\ndata: {file: d.csv, skip: 2}")
    assert read_config(path).datasets[0].data.file == str(tmp_path / "d.csv")
    data = read_config(path, data="e.csv").datasets[0].data
    assert (data.file, data.skip) == ("e.csv", 2)
    data = (
        read_config({"model": "line", "data": {"file": Path("d.csv"), "skip": np.int64(2)}}).datasets[0].data
    )
    assert (data.file, data.skip) == ("d.csv", 2)


def test_plain_reads_back():
    mapping = {
        "model": "line",
        "annealing": {"schedule": (math.inf, np.float32(2), 0)},
        "constraints": "a < b",
    }
    config = read_config(mapping)
    assert config.annealing.schedule == (math.inf, 2, 0)
    assert read_config(json.loads(json.dumps(config.plain, allow_nan=False))).plain == config.plain
    assert pickle.loads(pickle.dumps(config)) == config


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"model: line\ndata: -")))
    with pytest.raises(InputError, match="standard input, line 2: standard input can be read only once"):
        read_config("-")


def test_datasets_share_keys_through_aliases(read):
    config = read("datasets:\n  a: &a {data: a.csv, model: line}\n  b: {<<: *a, data: b.csv}")
    assert [(each.name, each.data.file, each.model.text) for each in config.datasets] == [
        ("a", "a.csv", "line"),
        ("b", "b.csv", "line"),
    ]
    with pytest.raises(InputError, match="`data` cannot tell"):
        read_config(config.plain, data="c.csv")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("iteratons: 5", 'unknown key "iteratons". Did you mean "iterations"?'),
        ("skip: 2", 'unknown key "skip". It belongs under "data".'),
        ("plot: {logz: true}", 'unknown key "logz" in "plot". Did you mean "logy"?'),
        ("model: y = b", '"model" is given twice; the first is at fit.yaml, line 1. Remove one.'),
        ("chains: 2.5", '"chains" must be a whole number, 1 or more, not "2.5".'),
        ("interval: 95", '"interval" must be a probability between 0 and 1, such as 0.95, not "95".'),
        ("proposal_widths: {a: 0}", '"a" must be a number above 0, not "0".'),
        ("burn: 9\niterations: 9", '"burn" (9) must be less than "iterations" (9), which includes it.'),
        (
            "thin: 9\niterations: 5",
            '"thin" (9) keeps none of the 5 iterations after burn-in. Lower it, or raise "iterations".',
        ),
        (
            "draw_from: {a: flat}",
            '"draw_from" has no effect on the sampler auto. '
            'Remove it, or set "sampler" to importance or rejection.',
        ),
        ("noise: {ar1: r, covariance: c}", '"covariance" cannot be combined with "ar1". Remove one of them.'),
        ("noise: {ar1_by: g}", '"ar1_by" needs "ar1", the correlation between successive rows.'),
        (
            "noise: {ar1: r, distribution: poisson}",
            '"ar1" goes with normal noise only. Use normal(sd), or remove "ar1".',
        ),
        (
            "annealing: {schedule: [1, 2]}",
            '"schedule" must list temperatures that fall towards 0, such as [100, 10, 1, 0].',
        ),
        (
            "seed:1\nburn: 2",
            'cannot read «seed:1» as YAML. Write "name: value", with a space after the colon.',
        ),
        ("define: &a {b: *a}", "the config is nested over 20 levels deep, or contains itself."),
    ],
)
def test_messages(read, text, expected):
    with pytest.raises(InputError) as caught:
        read(MODEL + text)
    assert str(caught.value) == f"fit.yaml, line 2: {expected}"


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "the config is empty"),
        ("x,y\n1,2", "this is not a config"),
        ("seed: 1", 'there is no "model"'),
        (MODEL + "log_likelihood: a", 'takes the place of "model"'),
        (MODEL + "datasets: {a: {model: line}}", "belongs in each data set"),
        ("#" * (MAX_CONFIG_BYTES + 1), "larger than the limit"),
        ("a: " + "- " * 2000 + "\nb:\n " + "- " * 2000, "nested over 20 levels"),
        (
            "0: &0 x\n" + "".join(f"{n + 1}: &{n + 1} [{f'*{n}, ' * 9}]\n" for n in range(9)),
            "aliases expanded",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_refusals(read, text, problem):
    with pytest.raises(InputError, match=problem):
        read(text)


def test_configs_that_mean_the_same_have_one_plain_form(read):
    typed = read(
        MODEL
        + "Data: {File: ./d.csv}\nnoise: {distribution: normal(s)}\nthin: 1\nLabels: {a: 2024}\nESS: 1e3"
    )
    plain = {"data": "d.csv", "model": "y = a", "noise": "normal(s)", "ess": 1000, "labels": {"a": "2024"}}
    assert typed.plain == read_config(plain).plain == plain


def test_datasets_take_the_top_level_data_and_noise(read):
    config = read(
        "data: d.csv\nnoise: poisson\ndatasets:\n  a: {model: line}\n"
        "  b: {model: line, data: b.csv, noise: normal(s)}\n  c: {log_likelihood: -u^2}"
    )
    assert config.plain["datasets"] == {
        "a": {"data": "d.csv", "model": "line", "noise": "poisson"},
        "b": {"data": "b.csv", "model": "line", "noise": "normal(s)"},
        "c": {"data": "d.csv", "log_likelihood": "-u^2"},
    }


@pytest.mark.parametrize("setting", ["thin=1e30", "burn=1e30", "chains=1e7", "annealing.steps=1e30"])
def test_absurd_settings_are_refused(read, setting):
    with pytest.raises(InputError, match="must be within the limit of"):
        read(MODEL, setting)


WORDS = [
    *[
        "Time (µs)",
        "`U (°C)`",
        's == "A"',
        "it's",
        "f(a, 'b')",
        "A[x, y]",
        "[Data]",
        "a: b",
        " #1",
        "%T",
        "\\",
    ],
    *[
        ", 'n",
        "$\\tau$",
        "$\tau$",
        "$",
        "T:\xa0K",
        "$5\xa0m$",
        "1e-3",
        "null",
        "3",
        "<<",
        "\n```\n",
        "a + b " * 20,
    ],
    *"()[]{}`'\"-,|&*!\n\t\r\xa0\x7f\x85\u2028\u200b\ufeff𝛕\U000f003a",
]
DUMPS = [
    json.dumps,
    partial(json.dumps, indent="\t", ensure_ascii=False),
    partial(json.dumps, separators=(",", ":")),
    yaml.dump,
    partial(yaml.dump, allow_unicode=True),
    partial(yaml.dump, default_flow_style=True, width=30),
    partial(yaml.dump, default_flow_style=None),
    partial(yaml.dump, default_style='"'),
    partial(yaml.dump, default_style="|", allow_unicode=True),
    partial(yaml.dump, default_flow_style=True, allow_unicode=True),
    partial(yaml.dump, canonical=True),
]


def values_of(raw):
    if isinstance(raw.value, dict):
        return {key: values_of(part) for key, part in raw.value.items()}
    return list(map(values_of, raw.value)) if isinstance(raw.value, list) else raw.value


@pytest.mark.parametrize("dump", DUMPS)
def test_a_config_that_a_program_wrote_means_what_the_standard_says(dump):
    random = Random(0)

    def text():
        return "".join(random.choices(WORDS, k=random.randrange(5)))

    def value():
        return random.choice([text(), text(), [text(), text(), text()], {text(): text()}, 3, 0.5, None, True])

    for _ in range(40 * int(os.environ.get("MCFIT_FUZZ", "1"))):
        data = {"file": value(), "after": text(), "delimiter": text(), "columns": value()}
        mapping = {"data": data, "define": value(), text(): value()}
        written = dump(mapping)
        standard = json.loads if getattr(dump, "func", dump) is json.dumps else yaml.safe_load
        assert values_of(parse_yaml(written, str, Path())) == standard(written), written


@pytest.mark.parametrize("dump", DUMPS)
@pytest.mark.parametrize("name", ["µ run\xa01.csv", "new\table.csv"])
def test_names_that_a_program_wrote(read, dump, name):
    Path(name).touch()
    stack = {"columns": ["OD (1", "2)"], "values": "y"}
    data = {"file": name, "stack": stack, "columns": {"x": "$a\tb$", "z": 3}}
    assert read(dump({"data": data, "model": "line"})).plain["data"] == data


@pytest.mark.parametrize("dump", DUMPS)
def test_labels_that_a_program_wrote(read, dump):
    labels = {"a": "in $\nper $", "b": "long\u200bword\ufeff!", "c": "$a\t+ \\tau$"}
    assert read(dump({"model": "line", "labels": labels})).labels == labels


@pytest.mark.parametrize(
    "line", [r'labels: {a: "$\nu_0$"}', r'plot: {title: "a $\beta$"}', r'labels: {a: "$\tau$"}']
)
def test_mathtext_whose_backslash_is_an_escape_needs_single_quotes(read, line):
    with pytest.raises(InputError, match=r"fit.yaml, line 2: .* Put mathtext in single quotes"):
        read(MODEL + line)
    assert "\\" in str(read(MODEL + line.replace('"', "'")).plain)


@pytest.mark.parametrize("ending", ["", "\n\u200b\nseed: 1"])
def test_zero_width_spaces_mean_nothing_in_names_and_formulas(read, ending):
    config = read("model\u200b: y = \u200ba\ndata: d.csv\u200b\npriors: {a\u200b: flat\u200b}" + ending)
    assert config.plain.items() >= {"model": "y = a", "data": "d.csv", "priors": {"a": "flat"}}.items()


def test_a_list_of_formulas_is_not_parted_within_brackets(read):
    config = read(
        "model: [y = max(a, 2), z = a]\nnoise: [t(s, 4), poisson]\nconstraints: [min(a, b, 1) > 0, c]"
    )
    assert [each.text for each in config.constraints] == ["min(a, b, 1) > 0", "c"]
    assert (config.plain["model"], config.plain["noise"]) == (
        ["y = max(a, 2)", "z = a"],
        ["t(s, 4)", "poisson"],
    )
