import random

from amaranth.hdl import Module, Signal
from amaranth.sim import Simulator

from tailrace.hw.fabric.link.crc import CRC_LATENCY, remainder


def shift_register(bits):
    """The textbook's circuit, a bit a step."""
    state = 0xFFFF_FFFF
    for bit in bits:
        state = (state << 1 & 0xFFFF_FFFF) ^ 0x1EDC_6F41 * (state >> 31 ^ bit)
    return state


def sealed(words):
    """With the CRC in the low 32 bits of the last word."""
    bits = [word >> k & 1 for word in words for k in reversed(range(256))]
    return [*words[:-1], words[-1] >> 32 << 32 | shift_register(bits[:-32])]


def remainders(frames):
    m, word, valid, last = Module(), Signal(256), Signal(), Signal()
    state, rng, found = remainder(m, word, valid=valid, last=last), random.Random(0), []

    async def bench(ctx):
        for frame in frames:
            for left, bits in zip(reversed(range(len(frame))), frame, strict=True):
                ctx.set(word, bits), ctx.set(valid, 1), ctx.set(last, left == 0)
                await ctx.tick()
                ctx.set(word, rng.getrandbits(256)), ctx.set(valid, 0), ctx.set(last, 1)
                for _ in range(rng.randrange(2) if left else CRC_LATENCY - 1):
                    await ctx.tick()
            found.append(ctx.get(state))

    simulator = Simulator(m)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()
    return found


def test_the_judge_gives_the_published_check_value_of_crc32c():
    state = shift_register(byte >> k & 1 for byte in b"123456789" for k in range(8))
    assert int(f"{state ^ 0xFFFF_FFFF:032b}"[::-1], 2) == 0xE306_9283


def test_only_sound_frames_leave_no_remainder():
    rng = random.Random(1)
    short, middle, long = (sealed([rng.getrandbits(256) for _ in range(count)]) for count in (1, 2, 33))
    flipped = [[middle[0] ^ 1 << bit, middle[1]] for bit in (0, 63, 64, 255)]
    joined, cut, padded = short + middle, middle[1:], [0, *short]
    found = remainders([short, middle, long, *flipped, joined, cut, padded, short])
    assert [each == 0 for each in found] == [True] * 3 + [False] * 7 + [True]
