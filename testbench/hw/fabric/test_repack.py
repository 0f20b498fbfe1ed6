import random

import pytest
from amaranth.sim import Simulator

from tailrace.hw.fabric.repack import Repacker


@pytest.mark.parametrize("pauses", [0, 0.4])
@pytest.mark.parametrize(("takes", "gives"), [(8, 3), (3, 8), (8, 8), (8, 12), (13, 8), (2, 8), (8, 1)])
def test_the_bytes_keep_their_order_and_the_narrower_side_never_waits(takes, gives, pauses):
    rng, repacker, received = random.Random(0), Repacker(takes, gives), bytearray()
    sent = rng.randbytes(3 * takes * gives + takes)

    async def bench(context):
        at = cycles = 0
        while at < len(sent) or not context.get(repacker.idle):
            offers = at < len(sent) and rng.random() >= pauses
            word = sent[at : at + takes] if offers else rng.randbytes(takes)
            context.set(repacker.i.valid, offers)
            context.set(repacker.i.payload, int.from_bytes(word, "little"))
            context.set(repacker.o.ready, rng.random() >= pauses)
            at += takes * (offers and context.get(repacker.i.ready))
            if context.get(repacker.o.valid & repacker.o.ready):
                received.extend(context.get(repacker.o.payload).to_bytes(gives, "little"))
            await context.tick()
            assert (cycles := cycles + 1) <= (len(sent) // min(takes, gives) + 3) * (5 if pauses else 1)

    simulator = Simulator(repacker)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()
    assert received == sent[: len(sent) // gives * gives]
