import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tailrace.apps.supercap.charges import charges_text, product_text, read_charges
from tailrace.cores.errors import InputError

CHARGES = np.array([0.5, -0.25, 1e-3])


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("charges") / "Q.txt"

    def read(text, atoms=3):
        path.write_bytes(text.encode())
        return read_charges(path, atoms).tolist()

    return read


def test_charges_out_has_the_layout_of_metalwalls():
    lines = charges_text(CHARGES).splitlines()
    assert [line[0] for line in lines[:3]] == ["#"] * 3
    assert lines[3].split() == ["#", "step", "0"]
    assert lines[4:] == ["+5.000000000000000E-001", "-2.500000000000000E-001", "+1.000000000000000E-003"]


@given(values=st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1))
def test_a_product_reads_back_exactly(read, values):
    assert read(product_text(np.array(values)), len(values)) == values


@pytest.mark.parametrize(
    "text",
    [
        charges_text(CHARGES),
        charges_text(CHARGES).rstrip(),
        "0.5\n-0.25\n0.001",
        "\ufeffCharges of run 3\r\n\r\n.5\r\n\t-2.5D-1 # second\r\n1E-003,\r\n\r\n",
        '"0,5"\n-0,25\n0,001\n',
        "atom,charge\n2,-0.25\n1,0.5\n3,0.001\n",
        "label q\nC1 0.5\nC1 -0.25\nC2 0.001\n",
        "0.5 -0.25 0.001\n",
    ],
)
def test_spellings(read, text):
    assert read(text) == CHARGES.tolist()


def test_the_last_step_is_taken(read):
    assert read(charges_text(-CHARGES) + charges_text(CHARGES)) == CHARGES.tolist()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1\n2\n", "line 2: .*after 2 values, but there are 3"),
        ("1\n2\n3\n4\n", "line 4: more values"),
        ("nan\n1\n2\n", "line 1: .*not a finite number"),
        ("1\ntwo\n3\n", "line 2: .*not a number"),
        ("1,1\n2,0\n3,5\n", "line 1: there are 2 columns and no header"),
        ("q\n1,250\n2\n3\n", "line 2: .*decimals or thousands"),
        (charges_text(CHARGES)[:-2], "line 7: .*truncated"),
        (charges_text(CHARGES)[:-10], "line 7: .*truncated"),
    ],
)
def test_faults(read, text, message):
    with pytest.raises(InputError, match=f"Q.txt, {message}"):
        read(text)
