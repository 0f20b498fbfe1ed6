"""The pipelines of an engine, and the queues and flow control that they share.

A stage starts a turn when the queue before it and each of its load ports have a word, and there is a credit
for all that the turn will put out. After that nothing can stall the turn. No stage waits for a later one
while holding anything that the later one needs, so there is no deadlock, however slow the memory is.
"""

from collections import defaultdict

from amaranth import hdl
from amaranth.hdl import Cat, Mux, Signal
from amaranth.lib.memory import Memory
from amaranth.utils import ceil_log2

from tailrace.hw.fabric.streams import fifo
from tailrace.hw.programs.ir.statements import Carried
from tailrace.hw.programs.machine.pool import Credits, Pool
from tailrace.hw.programs.machine.section import Section, name_of, signal_of, steady
from tailrace.hw.programs.machine.signals import any_of, flag, latch, load, resized, shape_of
from tailrace.hw.programs.machine.steps import Pipeline
from tailrace.hw.programs.machine.tables import Tables
from tailrace.hw.programs.schedule.modulo import TimedStage, is_forwarded


class Pipelines:
    """`add` each, and then `connect`."""

    def __init__(self, pool: Pool) -> None:
        self._pool, design = pool, pool.design
        levels = range(len(design.queue_widths) + 1)
        # `starts[k]` says that stage k of the running pipeline starts a turn in the next cycle.
        self._starts = [Signal(name=f"stage{k}_starts") for k in levels]
        self._off_beat = pool.bus("off_beat", 0)
        self._sent = [pool.bus(f"queue{k}_input", width) for k, width in enumerate(design.queue_widths)]
        self._credits = [pool.bus(f"queue{k}_credit", 0) for k in levels[:-1]]
        self._received = [
            Signal(width, name=f"queue{k}_word", reset_less=True)
            for k, width in enumerate(design.queue_widths)
        ]
        self._users: list[dict[int, list[hdl.Value]]] = [defaultdict(list) for _ in levels]
        self._tables = Tables(pool)
        self._table_users: list[dict[int, list[hdl.Value]]] = [defaultdict(list) for _ in levels]

    def add(self, pipeline: Pipeline, go: hdl.Value) -> hdl.Value:
        """Starts at `go`. Gives the pulse that follows its last request."""
        pool, m, timing = self._pool, self._pool.m, pipeline.schedule
        name = f"loop{len(pool.running)}" + (f"_line{pipeline.origin.number}" if pipeline.origin else "")
        done, first = Signal(name=f"{name}_done"), Signal(name=f"{name}_starts")
        running = latch(m, f"{name}_running", set=go, clear=done)
        pool.running.append(running)
        sections, gives_up = [], Signal(name=f"{name}_gives_up")
        for level, timed in enumerate(timing.stages):
            start = flag(m, f"{name}_stage{level}", self._starts[level] & running) if level else first
            last = max(timed.last, 0 if level else timing.stops)
            sections.append(
                section := Section(pool, timed.table, start, last, timing.interval, f"{name}_stage{level}")
            )
            if not level:
                section.signals[pipeline.gives_up] = gives_up
            self._stage(section, timed, level, go, running)
            credits = [pool.store_credits[pool.design.port_of[access]] for access in timed.stage.stores]
            for credit in credits if timed is timing.stages[-1] else [self._credits[level]]:
                credit.drive(start)
        pool.progress.drive(first)
        m.d.comb += gives_up.eq(pool.failed | steady(pool, pipeline.loop.has_ended))

        begins = go
        if timing.interval > 1:
            phase = Signal(range(timing.interval), name=f"{name}_phase")
            m.d.sync += phase.eq(Mux(phase == timing.interval - 1, 0, phase + 1))
            self._off_beat.drive(running & phase.any())
            begins = flag(m, f"{name}_in_phase", flag(m, f"{name}_begins", go))
        stops = sections[0].valid[timing.stops] & sections[0].read(pipeline.loop.stop, timing.stops)
        m.d.sync += first.eq(self._starts[0] & latch(m, f"{name}_goes_on", set=begins, clear=stops) & ~stops)
        last = len(sections[-1].valid) - 1
        m.d.sync += done.eq(sections[-1].valid[last] & sections[-1].read(pipeline.loop.stop, last))
        return done

    def connect(self) -> None:
        """Call this once all pipelines are there, and before the pool's."""
        pool, m, depth = self._pool, self._pool.m, self._pool.design.depth
        arrived: list[hdl.Value] = []
        tables = [
            {k: flag(m, f"stage{level}_uses_table{k}", any_of(users)) for k, users in own.items()}
            for level, own in enumerate([*self._table_users, {}])
        ]
        for level, starts in enumerate(self._starts):
            room = pool.store_room & ~self._off_beat.valid
            for port, users in self._users[level].items():
                uses = flag(m, f"stage{level}_uses_load{port}", any_of(users))
                arrived.append(pool.load_ports[port].response.valid | ~uses)
                pool.takers[port].append(starts & uses)
            for number, uses in tables[level].items():
                arrived.append(self._tables.ports[number].response.valid | ~uses)
                self._tables.takers[number].append(starts & uses)
            for number, uses in tables[level + 1].items():
                room &= self._tables.ports[number].room | ~uses
            following = []
            if level < len(self._sent):
                sent, taken = self._sent[level], self._starts[level + 1]
                m.submodules[f"queue{level}"] = queue = fifo(len(sent.payload), depth)
                m.d.comb += [
                    queue.i.valid.eq(sent.valid),
                    queue.i.payload.eq(sent.payload),
                    queue.o.ready.eq(taken),
                ]
                m.d.sync += self._received[level].eq(queue.o.payload)
                freed = flag(m, f"queue{level}_freed", taken)
                room &= Credits(m, f"queue{level}", depth, taken=self._credits[level].valid, freed=freed).room
                following = [queue.o.valid]
            m.d.comb += starts.eq(Cat(flag(m, f"stage{level}_may_start", room), arrived).all())
            arrived = following
        self._tables.connect()

    def _stage(
        self, section: Section, timed: TimedStage, level: int, go: hdl.Value, running: hdl.Value
    ) -> None:
        pool, stage, offset = self._pool, timed.stage, 0
        port_of, table_of = pool.design.port_of, pool.design.table_of
        for value in stage.received if level else ():
            section.signals[value] = resized(self._received[level - 1][offset:], shape_of(value.type))
            offset += value.type.width
        for access in stage.responses:
            users, field, number = (
                (self._table_users, self._tables.field, table_of[access])
                if access.table_words
                else (self._users, pool.field, port_of[access])
            )
            users[level][number].append(running)
            if access.table_words:
                self._tables.flushes[number].drive(go, timed.lags[access])
            port = None if access.table_words else pool.design.ports.loads[number]
            pitch = port.width if port and port.lanes > 1 else 8 * access.first.array.element_bytes
            for at, result in zip(access.parts, access.results, strict=True):
                section.signals[result] = field(number, at * pitch, shape_of(result.type))
        for carried in stage.carried:
            section.signals[carried.current] = signal_of(carried.current)
        section.build()
        for carried in stage.carried:
            self._variable(section, timed, carried, go)
        for access, cycle in timed.requests.items():
            if access.table_words:
                self._tables.request(table_of[access], section.valid[cycle], access, section.at(cycle))
            else:
                send = pool.store if access in stage.stores else pool.request
                send(port_of[access], section.valid[cycle], access, section.at(cycle))
        ends = section.valid[timed.last]
        if stage.requests:
            self._sent[level].drive(ends, Cat(map(section.at(timed.last), stage.sent)))
        pool.verify(ends, stage.checks, section.at(timed.last))

    def _variable(self, section: Section, timed: TimedStage, carried: Carried, go: hdl.Value) -> None:
        pool, m, name = self._pool, self._pool.m, name_of(carried.current)
        reads, writes = timed.table.ready[carried.current].cycle, timed.writes[carried.current]
        current, following = section.signals[carried.current], section.read(carried.next, writes)
        if carried.distance == 1:
            register = Signal(current.shape(), name=f"{name}_kept", reset_less=True)
            load(m, register, (go, steady(pool, carried.initial)), (section.valid[writes], following))
            is_just_in_time = is_forwarded(timed.table, carried) and writes - reads == section.interval
            m.d.comb += current.eq(
                Mux(section.valid[writes], following, register) if is_just_in_time else register
            )
            pool.steady[carried.final] = lambda: register
            return
        # The first turns read junk from a ring; `flatten` never uses those.
        depth = 1 << ceil_log2(carried.distance)
        m.submodules += (
            ring := Memory(shape=len(current), depth=depth, init=[], attrs={"ram_style": "distributed"})
        )
        write, read = ring.write_port(), ring.read_port(domain="comb")
        m.d.comb += [
            read.addr.eq(section.turn(reads, depth, 0)),
            write.addr.eq(section.turn(writes, depth, carried.distance % depth)),
            write.en.eq(section.valid[writes]),
            write.data.eq(following),
            current.eq(read.data),
        ]
