import re

import pytest

from tailrace.constraints import clock_constraint, floorplan
from tailrace.cores.errors import InputError
from tailrace.cores.parts import PARTS

CREATE_CLOCK = "create_clock -name aclk -period 6.250 [get_ports aclk]"


@pytest.mark.parametrize("part", PARTS.values(), ids=PARTS)
def test_every_part_gets_its_vendors_format(part):
    file, line = {
        "xc": ("top.xdc", CREATE_CLOCK),
        "aw": ("top.xdc", CREATE_CLOCK),
        "st": ("top.sdc", CREATE_CLOCK),
        "ec": ("top.lpf", 'FREQUENCY PORT "aclk" 160 MHZ;'),
    }[part.name[:2]]
    name, text = clock_constraint(part, "aclk", 160.0, stem="top")
    assert name == file
    assert line in text.splitlines()


@pytest.mark.parametrize(
    ("port", "mhz"), [("clk]; exit", 100), ("clk\n", 100), ("clk", 0), ("clk", float("nan"))]
)
def test_bad_requests(port, mhz):
    with pytest.raises(InputError):
        clock_constraint(PARTS["xcvu9p"], port, mhz)


@pytest.mark.parametrize(
    ("part", "counts"),
    [("xcvu9p", [20, 20, 20]), ("xcu200", [24, 12, 24]), ("xcu250", [17, 9, 17, 17]), ("xc7a100t", [])],
)
def test_a_floorplan_leaves_room_for_a_cards_shell(part, counts):
    lanes = [f"lane{k}" for k in range(60)]
    text = "".join(floorplan(PARTS[part], [lanes]).values())
    dies = [cells.split() for cells in re.findall(r"SLR\d \[get_cells \{(.*)\}\]", text)]
    assert list(map(len, dies)) == counts and (not dies or [lane for die in dies for lane in die] == lanes)
