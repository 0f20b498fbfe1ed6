import numpy as np
import pytest

from tailrace import InputError
from tailrace.files.columns import open_table


@pytest.fixture
def read(tmp_path):
    def read(text, names=("z", "q")):
        (path := tmp_path / "in.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        with open_table(path, names) as table:
            return table.read(table.select(names), 10).values.tolist()

    return read


@pytest.mark.parametrize(
    "text",
    [
        "1.5 -2\n0.25 3e-5",
        "1.5,-2\n0.25,3e-5\n",
        "1.5,-2\n0.25,3e-5\n# end of z and q\n",
        "1.5, -2,\n0.25, 3e-5,\n",
        "1,5 -2\n0,25 3e-5\n",
        "1,5;-2\n0,25;3e-5\n",
        "0.15D+01\t−2.\n.25\t3.0d-5  # the last\n",
        "1.5 -2\n0.25 3.0-005\n",
        "\ufeffq,z\r\n\r\n-2,1.5\r\n,\r\n3e-5,0.25\r\n",
        "Run 7, of z and q\n2024\n\nQ (e);Z [bohr]\n-2;1,5\n3e-5;0,25\n",
        "# q z\n-2,1.5\n# a remark\n3e-5,0.25\n",
        '"","name","q","z"\n"1","a, b",-2,1.5\n"2",,3e-5,0.25\n',
        'z,q\n"1,5",-2\n"0,25",3e-5\n',
        "q\tnote\tz\n-2\t\t1.5\n3e-5\ttwo words\t0.25\n",
        "| q | z |\n|---|---|\n| -2 | 1.5 |\n| 3e-5 | 0.25 |\n",
        ",0,1\n7,1.5,-2\n3,0.25,3e-5\n",
        "# z values\n# q z\n-2 1.5\n# z q\n3e-5 0.25\n",
        "#\tq\tz\n-2\t1.5\n3e-5\t0.25\n",
        "My data\n1.5,-2\n0.25,3e-5\n",
        "# my data\n1.5 -2\n0.25 3e-5\n",
        "Z z q\n9 1.5 -2\n9 0.25 3e-5\n",
    ],
)
def test_a_file_as_people_save_it_gives_the_same_numbers(read, text):
    assert read(text) == [[1.5, -2], [0.25, 3e-5]]


def test_a_header_says_what_a_comma_is(read):
    assert read("z,q\n1,5\n") == [[1, 5]]
    assert read("x\n1,5\n1,234\n", ["x"]) == [[1.5], [1.234]]


def test_elements_have_several_spellings_and_special_values_are_kept(read):
    np.testing.assert_equal(read("V2,v[0],v_1\nNaN,-inf,1\n", ["v_0", "v_1", "v_2"]), [[-np.inf, 1, np.nan]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n\n", "is empty"),
        ("z,q\n", "line 1: .*no header with rows under it"),
        ("z,q\n1,2\n3\n", "line 3: the table has 2 columns, but this row has 1"),
        ("z,q\n1,2\n3,4,5\n", "line 3: .* this row has 3"),
        ("z,q\n1,2\n,4\n", "line 3: a cell is empty"),
        ("z,q\n1,2\n#DIV/0!,4\n", "line 3: `#DIV/0!` is not a number"),
        ("#N/A,2\n3,4\n", "line 1: .* neither a header nor a row"),
        ("1.5x 2\n3 4\n5 6\n", "line 1: .* neither a header nor a row"),
        ("1 2 oops\n3 4\n", "line 1: .* put # before a title"),
        ("z,charge\n1,2\n", "line 1: the header has no column q"),
        ("z,q,z\n1,2,3\n", "several columns are called z"),
        ("q against z\n1 2\n", "line 2: expected numbers under the 3 headings of line 1"),
        ("1,2,3\n", "columns is 3, not 2.* if the comma marks decimals"),
        ("z;q\n1,234;2\n", "line 2: the mark in `1,234` may stand for decimals or thousands"),
        ("z;q\n1.234;2,5\n", "line 2: the mark in `1.234`"),
        ("only words\n", "no row of numbers"),
        ("z,q\n1,2\n".encode("utf-16"), "not plain text"),
        ("z,q\nn/a,n/a\n1,2\n", "line 2: expected numbers under the header of line 1"),
        ("height,charge\n1,2\n", "line 1: the header has no column z"),
        ("My data\n1 2\n", "line 1: .* put # before a title"),
        ("0,1\n3,4\n", "line 1: `0,1` may be a row, or the header that pandas writes"),
        ("1 2.0000\n3 4.5000\n5 6.2", "line 3: the file ends in `6.2`, .* truncated"),
    ],
)
def test_a_fault_or_a_doubt_is_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)
