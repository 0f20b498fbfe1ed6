"""The public constructors of a chain block's engines. docs/chains.md runs a whole program around one."""

import pytest

import tailrace as tr
from tailrace.kit import chains

FIELDS = {"position": (2,), "value": ()}


def pull(target, source):
    return source.value * (source.position - target.position).sum()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"varying": "mass"}, "no field 'mass'; it has position, value"),
        ({"periodic": "place"}, "no field 'place'"),
        ({"pairing": "earlier"}, "not 'earlier'"),
        ({"lanes": 0}, "lanes is a whole number"),
        ({"pairing": "later"}, "its terms on the target and on the source"),
    ],
)
def test_a_pair_engine_checks_its_options(options, message):
    with pytest.raises(tr.InputError, match=message):
        chains.pair_engine(pull, fields=FIELDS, format="q8.8", **{"varying": "value", **options})


def test_a_fourier_engine_checks_its_sizes():
    with pytest.raises(tr.InputError, match="modes is a whole number"):
        chains.fourier_engine(modes=-1)
