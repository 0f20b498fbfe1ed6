import pytest
from amaranth.lib import data

from tailrace.cores.errors import InputError
from tailrace.hw.fabric.link.plan import Channel, LinkPlan


def channel(name="halo", shape=32, **options):
    return Channel(name, shape, **{"send": "east", "receive": "west", **options})


@pytest.mark.parametrize(
    ("shape", "elements", "words"),
    [(1, 128, 1), (40, 6, 1), (128, 2, 1), (129, 1, 1), (257, 1, 2), (data.ArrayLayout(32, 16), 1, 2)],
)
def test_elements_fill_whole_words(shape, elements, words):
    assert (channel(shape=shape).elements_a_word, channel(shape=shape).words_an_element) == (elements, words)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: channel("a b"), "'a b' cannot name a channel or port"),
        (lambda: channel(send="x); $finish"), "cannot name a channel or port"),
        (lambda: channel(shape=0), "have no bits"),
        (lambda: channel(depth=100), "power of two from 64 to 32,768, not 100"),
        (lambda: channel(linger=0), "at least one cycle"),
        (lambda: LinkPlan(()), "needs a channel"),
        (lambda: LinkPlan((channel(), channel())), "2 channels named halo"),
        (lambda: LinkPlan(tuple(channel(f"c{k}") for k in range(10))), "port east has 10 channels one way"),
        (lambda: LinkPlan((channel(),), window=32), "power of two from 64 to 32,768, not 32"),
    ],
)
def test_a_plan_that_cannot_be_built_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()
