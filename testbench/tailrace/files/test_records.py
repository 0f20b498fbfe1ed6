import gzip

import pytest

from tailrace import InputError
from tailrace.files.records import open_records


def read(path, count=1):
    with open_records(path) as records:
        rows = records.rows(count, 2, "rows")
        records.check_end(count, "rows")
    return rows.values.tolist()


@pytest.mark.parametrize("rest", ["", " ! 3", " = NE, NP", " NODE NO.", " (metres)"])
def test_a_remark_may_follow_a_row(tmp_path, rest):
    (path := tmp_path / "a").write_text(f"1 1.5{rest}\n")
    assert read(path) == [[1, 1.5]]


@pytest.mark.parametrize("rest", [" E+03", " e 3", " D03", " + 2i", " i", " x10^3", " *1000", " / 3", ",5"])
def test_what_may_be_part_of_a_number_is_no_remark(tmp_path, rest):
    (path := tmp_path / "a").write_text(f"1 1.5{rest}\n")
    with pytest.raises(InputError, match="line 1: expected 2 numbers"):
        read(path)


def test_every_cut_of_a_file_that_a_program_wrote_is_refused(tmp_path):
    text = b"1 1.2500e+03\n2 -2.5000e-01\n3 3.7500e+02\n"
    for path, whole in (tmp_path / "a", text[:-1]), (tmp_path / "a.gz", gzip.compress(text)):
        for length in range(len(whole)):
            path.write_bytes(whole[:length])
            with pytest.raises(InputError):
                read(path, 3)
        path.write_bytes(whole)
        assert read(path, 3) == [[1, 1250], [2, -0.25], [3, 375]]
