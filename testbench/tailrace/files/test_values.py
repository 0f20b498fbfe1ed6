from dataclasses import replace

import numpy as np
import pytest

from tailrace import InputError
from tailrace.files.values import Items, read_values

NODES = Items(noun="node", count=3, places=np.array([[0.0, 1], [0, 0], [1, 0]]), reach=0.25)
TAGGED = replace(NODES, numbers=np.array([3.0, 1, 2]))


@pytest.fixture
def read(tmp_path):
    def read(text, items=TAGGED):
        (path := tmp_path / "f.csv").write_text(text.replace(" / ", "\n") + "\n")
        return read_values(path, items, "value|field").tolist()

    return read


@pytest.mark.parametrize(
    "text",
    [
        "8 / 10 / 13",
        "8, 10, 13",
        "Sea level of run 3 / eta [m] / 8 / 10 / 13",
        "8,00 / 10,00 / 13,00",
        "value / 8,0 / 10,0 / 13,0",
        "x / 8 / 10 / 13",
        "node,value / 1,10 / 2,13 / 3,8",
        "eta;Node ID / 13,0;2 / 8,0;3 / 10,0;1",
        "# tag eta / 1 10 / 2 13 / 3 8",
        "x,y,z,eta / 0,1,5,8 / 0,0,6,10 / 1,0,7,13",
        "x y z / 0 0 10 / 1.001 0 13 / 0 1 8",
        ",0 / 0,8 / 1,10 / 2,13",
        ",eta / 0,8 / 1,10 / 2,13",
        "name,value,depth / a,8,5 / b,10,5 / c,13,6",
    ],
)
def test_rows_go_by_number_by_place_or_in_order(read, text):
    assert read(text) == [8, 10, 13]


@pytest.mark.parametrize("text", ["id,u / 2,13 / 0,8 / 1,10", "id,u / 3,13 / 1,8 / 2,10"])
def test_items_without_numbers_count_from_0_or_1(read, text):
    assert read(text, NODES) == [8, 10, 13]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("node,value / 1, / 2, / 3,", "line 2: a cell is empty"),
        ("node,eta / 1, / 2, / 3,", "line 2: a cell is empty"),
        ("node eta / 1 / 2 / 3", "line 2: these look like the nodes' numbers"),
        ("1, / 2, / 3,", "line 1: these look like the nodes' numbers"),
        ("node / 1 / 2 / 3", "no column holds values"),
        ("x,y / 0,1 / 0,0 / 1,0", "no column holds values"),
        ("1,10 / 2,13 / 3,8", "2 columns and no header"),
        ("x,y,u,v / 0,1,8,0 / 0,0,10,0 / 1,0,13,0", "the values may be `u` or `v`"),
        ("vertex,value / 1,10 / 2,13 / 3,8", "column 1 may number the nodes in another order"),
        (",value / 1,10 / 2,13 / 0,8", "column 1 may number the nodes in another order"),
        ("node,value / 1,10 / 2,13 / 1,8", "line 4: node 1 comes a second time"),
        ("node,value / 1,10 / 2,13 / 0,8", "line 4: no node is known by the number 0"),
        ("x,y,value / 0,1,8 / 0,0,10 / 2,0,13", r"no row of its own for the node at \[1.0, 0.0\]"),
        ("0 / 8 / 10 / 13", "if this 0 is pandas' header"),
        ("8 / 10", "line 2: the file ends after 2 values"),
        ("8 / inf / 13", "line 2: inf is not a finite number"),
    ],
)
def test_a_fault_or_a_second_reading_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)
