"""The Verilog does what Amaranth's simulator does, and Verilator has nothing to say about it."""

import operator
import random

import pytest
from amaranth.hdl import Array, Assert, Cat, Const, EnableInserter, Module, Mux, Shape, Signal, signed
from amaranth.lib import data, fifo, memory
from amaranth.lib.wiring import In, Out

from tailrace.netlist import to_verilog
from testbench.tailrace.netlist.harness import Block, lint, random_inputs, under_amaranth, under_icarus

BINARY = [getattr(operator, name) for name in ("add", "sub", "mul", "and_", "or_", "xor")]
COMPARISONS = [getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")]


def check(make, folder, cycles=60, resets=0.05):
    verilog = to_verilog(make(), "dut")
    inputs = random_inputs(verilog, cycles, resets)
    assert under_icarus(verilog, inputs, folder) == under_amaranth(make(), verilog, inputs)
    lint(verilog, folder)


def random_shape(rng):
    return Shape(rng.choice([1, 1, 2, 3, 5, 8, 13]), rng.random() < 0.4)


def random_expression(rng, leaves, depth):
    def inner():
        return random_expression(rng, leaves, depth - 1)

    def small():
        return inner().as_unsigned()[: rng.randint(0, 3)]

    def compared():
        # Verilator rightly warns of an ordering that logic such as x ^ x decides.
        return random_expression(rng, leaves[:6], 0)

    if depth == 0:
        return rng.choice([*leaves, Const(rng.getrandbits(13), random_shape(rng)), Const(0), Const(0, 0)])
    return rng.choice(
        [
            *[lambda: rng.choice(BINARY)(inner(), inner())] * 4,
            *[lambda: rng.choice(COMPARISONS)(compared(), compared())] * 2,
            lambda: rng.choice(COMPARISONS[:2])(inner(), inner()),
            lambda: rng.choice([operator.neg, operator.invert])(inner()),
            lambda: rng.choice([operator.lshift, operator.rshift])(inner(), small()),
            lambda: rng.choice([operator.floordiv, operator.mod])(
                inner().as_unsigned(), inner().as_unsigned()
            ),
            lambda: getattr(inner(), rng.choice(["any", "all", "xor", "bool"]))(),
            lambda: Cat(inner(), inner(), rng.choice(leaves)).as_signed(),
            lambda: inner().as_unsigned()[rng.randint(0, 2) :][: rng.randint(0, 9)],
            lambda: Mux(inner(), inner(), inner()),
            lambda: rng.choice(leaves).bit_select(small(), rng.randint(0, 5)),
            lambda: rng.choice(leaves).word_select(small(), rng.randint(1, 5)),
            lambda: Array(inner() for _ in range(rng.randint(1, 5)))[small()].as_value(),
        ]
    )()


def random_target(rng, targets, leaves):
    first, second = rng.sample(targets, 2)
    index = rng.choice(leaves).as_unsigned()[:2]
    return rng.choice(
        [
            first,
            first,
            first[len(first) // 2 :],
            first.as_signed(),
            Cat(first, second)[1:],
            first.bit_select(index, 2),
            first.word_select(index, 3),
            Array([first, second])[index],
        ]
    )


def random_statements(rng, m, targets, leaves, depth):
    for _ in range(rng.randint(1, 3)):
        kind = rng.randrange(3) if depth else 0
        if kind == 0:
            domain = rng.choice(["comb", "sync"])
            m.d[domain] += random_target(rng, targets[domain], leaves).eq(random_expression(rng, leaves, 1))
        elif kind == 1:
            for branch in [m.If, m.Elif, lambda _: m.Else()][: rng.randint(1, 3)]:
                with branch(random_expression(rng, leaves, 1).as_unsigned()):
                    random_statements(rng, m, targets, leaves, depth - 1)
        else:
            with m.Switch(Cat(rng.sample(leaves, 3))[:3]):
                digits = rng.choice(["01", "01-"])
                for _ in range(rng.randint(1, 5)):
                    with m.Case(*("".join(rng.choices(digits, k=3)) for _ in range(rng.randint(0, 2)))):
                        random_statements(rng, m, targets, leaves, depth - 1)


def random_block(seed):
    rng = random.Random(seed)
    members = {f"i{k}": In(random_shape(rng)) for k in range(6)}
    members |= {f"e{k}": Out(Shape(rng.choice([3, 9, 40, 70]))) for k in range(60)}

    def body(m, self):
        inputs = [getattr(self, f"i{k}") for k in range(6)]
        registers = [Signal(8, init=rng.getrandbits(8), reset_less=k == 0) for k in range(5)]
        wires = [Signal(signed(6), init=rng.randrange(-32, 32)) for _ in range(5)]
        for _ in range(4):
            random_statements(rng, m, {"comb": wires, "sync": registers}, inputs + registers, 2)
        for k in range(5):
            m.d.comb += [getattr(self, f"c{k}").eq(wires[k]), getattr(self, f"s{k}").eq(registers[k])]
        for k in range(60):
            m.d.comb += getattr(self, f"e{k}").eq(
                random_expression(rng, inputs + registers + wires, 1 + k % 3)
            )

    members |= {f"{kind}{k}": Out(8) for kind in "cs" for k in range(5)}
    return Block(body, members)


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(k, marks=pytest.mark.slow) for k in range(4, 60))]
)
def test_random_designs(seed, tmp_path):
    check(lambda: random_block(seed), tmp_path)


def test_memories(tmp_path):
    def body(m, self):
        m.submodules.ram = ram = memory.Memory(shape=8, depth=4, init=[], attrs={"ram_style": "distributed"})
        m.submodules.rom = rom = memory.Memory(shape=signed(8), depth=4, init=[-3, 5, -128])
        m.submodules.one = one = memory.Memory(shape=1, depth=1, init=[1])
        write, single = ram.write_port(granularity=4), one.write_port()
        m.d.comb += [write.addr.eq(self.a), write.data.eq(self.d), write.en.eq(self.en)]
        m.d.comb += [single.data.eq(self.d), single.en.eq(self.en)]
        clocked = [ram.read_port(), ram.read_port(transparent_for=[write]), rom.read_port(), one.read_port()]
        reads = [*clocked, ram.read_port(domain="comb")]
        m.d.comb += [port.addr.eq(self.b) for port in reads] + [port.en.eq(self.en[2]) for port in clocked]
        m.d.comb += self.q.eq(Cat(port.data for port in reads))

    members = {"a": In(2), "b": In(2), "d": In(8), "en": In(3), "q": Out(33)}
    # Amaranth's simulator resets a read port's data, which no hardware of Amaranth's does.
    check(lambda: Block(body, members), tmp_path, 200, resets=0)


def test_hierarchy_with_a_state_machine_a_queue_and_an_enable(tmp_path):
    def body(m, self):
        m.submodules.queue = queue = fifo.SyncFIFOBuffered(width=8, depth=5)
        inner = Module()
        with inner.FSM():
            for state, following in ["ab", "bc", "ca"]:
                with inner.State(state), inner.If(self.d[0]):
                    inner.d.comb += queue.r_en.eq(state != "b")
                    inner.next = following
        m.submodules += EnableInserter(self.d[1])(inner)
        m.d.comb += [queue.w_data.eq(self.d), queue.w_en.eq(self.d[2])]
        m.d.comb += self.q.eq(Cat(queue.level, queue.r_rdy, Mux(queue.r_rdy, queue.r_data, 0)))

    check(lambda: Block(body, {"d": In(8), "q": Out(12)}), tmp_path, 200)


def test_a_field_that_depends_on_its_neighbour_is_no_loop(tmp_path):
    def body(m, self):
        m.d.comb += self.q.low.eq(self.d + 1)
        with m.If(self.q.low[0]):
            m.d.comb += self.q.high.eq(self.q.low + self.d)

    check(lambda: Block(body, {"d": In(4), "q": Out(data.StructLayout({"low": 4, "high": 4}))}), tmp_path)


def test_an_enable_holds_a_memorys_ports_and_its_bypass(tmp_path):
    def body(m, self):
        row = data.StructLayout({"low": 4, "high": 4})
        ram = memory.Memory(shape=row, depth=4, init=[{"high": 3}])
        m.submodules.ram = EnableInserter(self.d[0])(ram)
        write = ram.write_port()
        read = ram.read_port(transparent_for=[write])
        m.d.comb += [write.addr.eq(self.d[1:]), write.data.eq(self.d), write.en.eq(self.d[3])]
        m.d.comb += [read.addr.eq(self.d[4:]), self.q.eq(read.data)]

    check(lambda: Block(body, {"d": In(8), "q": Out(8)}), tmp_path, 200, resets=0)


@pytest.mark.parametrize("domain", ["comb", "sync"])
def test_an_assertion_stops_the_simulation_when_it_fails(domain, tmp_path):
    def body(m, self):
        m.d.comb += self.q.eq(self.d)
        with m.If(self.d[0]):
            m.d[domain] += Assert(self.d < 8)

    verilog = to_verilog(Block(body, {"d": In(4), "q": Out(4)}), "top")
    rows = under_icarus(verilog, [{"d": d} for d in (1, 8, 7, 9, 3)], tmp_path)
    assert [row["q"] for row in rows] == [1, 8, 7, 9]
    assert "assertion failed at test_semantics.py:" in verilog.text
    lint(verilog, tmp_path)
