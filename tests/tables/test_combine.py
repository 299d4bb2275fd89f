"""Several files, stacked columns and joins."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mcfit.config.read import read_config
from mcfit.errors import InputError
from mcfit.tables.read import files_of, read_table, read_tables

PLATE = "t,A1,A2,B1,B2\n0,1,2,3,\n5,4,5,6,\n"
STACK = {"columns": "[A-H]*", "names": "well", "values": "od"}
JOINED = {"file": "plate.csv", "stack": STACK, "join": {"file": "map.csv", "by": "well"}}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("plate.csv").write_text(PLATE)


def source(data):
    return read_config({"data": data, "model": "line"}).datasets[0].data


def read(data, needed=(), **files):
    for name, text in files.items():
        Path(f"{name}.csv").write_text(text)
    return read_table(source(data), needed)


def test_a_glob_is_read_in_natural_order():
    table = read("run*.csv", "xy", run10="y,x\n6,5\n", run2="x,y\n1,2\n3,4\n")
    assert table.labels("file").tolist() == ["run2.csv", "run2.csv", "run10.csv"]
    assert table.numbers("y").tolist() == [2, 4, 6]
    assert table.place(2) == "run10.csv, line 2"


def test_a_file_with_the_very_name_is_no_glob():
    assert len(read("a[1].csv", **{"a[1]": "x,y\n1,2\n", "a1": "x,y\n1,2\n3,4\n"})) == 1


def test_every_file_needs_the_columns():
    with pytest.raises(InputError, match=r'b.csv has no column "y"'):
        read(["a.csv", "b.csv"], "xy", a="x,y\n1,2\n", b="x,z\n1,2\n")


def test_a_plate_is_stacked_and_joined_with_its_map():
    table = read(JOINED, ["t", "od"], map="well,strain\nB1,blank\nA2,mutant\nA1,wild\n")
    assert table.numbers("t").tolist() == [0, 5] * 3
    assert table.numbers("od").tolist() == [1, 4, 2, 5, 3, 6]
    assert table.labels("strain").tolist() == ["wild", "wild", "mutant", "mutant", "blank", "blank"]
    assert files_of(source(JOINED)) == ["plate.csv", "map.csv"]


def test_a_map_whose_labels_end_in_numbers():
    table = read(JOINED, ["t", "od"], map="well,strain\nA1,strain 1\nA2,strain 2\nB1,strain 3\n")
    assert table.labels("strain")[-1] == "strain 3"


def test_stacked_headers_may_be_numbers():
    data = {"file": "a.csv", "stack": {"columns": "*", "names": "dose", "values": "y"}}
    table = read(data, ["t", "dose", "y"], a="t,0.1,10\n0,1,2\n5,3,4\n")
    assert table.numbers("dose").tolist() == [0.1, 0.1, 10, 10]


def test_replicates_under_one_name_are_stacked():
    data = {"file": "a.csv", "stack": {"columns": "y", "values": "y"}}
    assert read(data, "xy", a="x,y,,\n1,2,3,4\n2,5,6,7\n").numbers("y").tolist() == [2, 5, 3, 6, 4, 7]


def test_a_stacked_cell_is_reported_where_it_stands():
    table = read({"file": "a.csv", "stack": STACK}, ["t"], a="t,A1,A2\n0,1,2\n5,3,OVRFLW\n")
    with pytest.raises(InputError, match=r'a.csv, line 3: "OVRFLW" in column "A2"'):
        table.numbers("od")


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("well,strain\nA1,a\nB1,b\n", r'well "A2" has no row in map.csv'),
        ("well,strain\nA1,a\nA2,b\nB1,c\nA2,d\n", r'map.csv, lines 3 and 5: well "A2" is repeated'),
        ("place,strain,n\nA1,a,1\nA2,b,2\n", r'map.csv has no column "well"'),
    ],
)
def test_a_key_must_be_in_the_map_once(text, problem):
    with pytest.raises(InputError, match=problem):
        read(JOINED, ["t", "od"], map=text)


def test_joins_by_several_keys_match_numbers_by_value():
    data = {"file": "a.csv", "join": [{"file": "b.csv", "by": ["day", "id"]}]}
    table = read(
        data, ["y"], a="day,id,y\n1.0,p,5\n2,p,6\n,p,7\n1,q,8\n", b="id,day,w\nq,1,30\np,2,20\np,1,10\n"
    )
    assert_array_equal(table.numbers("w"), [10, 20, np.nan, 30])


def test_datasets_of_one_file_share_its_table():
    tables = read_tables(
        {well: (source({"file": "plate.csv", "where": f"{well} > 0"}), ["t"]) for well in "AB"}
    )
    assert tables["A"] is tables["B"]


def test_a_glob_takes_no_column_that_counts_the_rows():
    text = "Cycle,t,A1\n" + "".join(f"{row},{row / 2},0.5\n" for row in range(1, 7))
    with pytest.raises(InputError, match=r'"Cycle" of a\.csv only counts its rows'):
        read({"file": "a.csv", "stack": STACK}, ["t", "od"], a=text)


@pytest.mark.parametrize(
    "text",
    ["id;10;100;1.000\na;0,5;0,6;0,7\nb;0,5;0,6;0,7\n", "id,10,100,1000\na,0.5,0.6,0.7\nb,0.5,0.6,0.7\n"],
)
def test_numbers_as_headers_over_labelled_rows(text):
    stack = {"columns": "*", "names": "dose", "values": "y"}
    table = read({"file": "a.csv", "stack": stack}, ["id", "dose", "y"], a=text)
    assert table.numbers("dose").tolist() == [10, 10, 100, 100, 1000, 1000]


def test_a_row_of_a_map_that_lacks_a_cell():
    with pytest.raises(InputError, match=r'map\.csv, line 3: "A2   7" has 2 cells'):
        read(JOINED, ["t", "od"], map="well dose day\nA1 1 7\nA2   7\nB1 3 7\n")
