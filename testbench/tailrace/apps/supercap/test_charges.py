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
    ],
)
def test_spellings(read, text):
    assert read(text) == CHARGES.tolist()


def test_the_last_step_is_taken(read):
    with pytest.warns(UserWarning, match="line 11: .*several steps"):
        assert read(charges_text(-CHARGES) + charges_text(CHARGES)) == CHARGES.tolist()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: the file is empty"),
        ("1\n2\n", "line 2: .*after 2 charges, but there are 3"),
        ("1\n2\n3\n4\n", "line 4: more charges"),
        ("nan\n1\n2\n3\n", "line 1: .*not a finite number"),
        ("1\ntwo\n3\n", "line 2: .*not a finite number"),
        ("1 2 3\n", "line 1: expected `CHARGE`"),
        ("1,250\n2\n3\n", "line 1: .*decimals or thousands"),
        (charges_text(CHARGES)[:-2], "line 7: .*truncated"),
        (charges_text(CHARGES)[:-10], "line 7: .*truncated"),
    ],
)
def test_faults(read, text, message):
    with pytest.raises(InputError, match=f"Q.txt, {message}"):
        read(text)
