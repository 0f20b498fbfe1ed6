"""Runs a split routine on a ring of models, a thread each, with queues for links. It shares no code with the
router, and each device starts with junk of its own in its heap."""

import queue
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from tailrace.hw.programs.coprocessors.router.coprocessor import RouterKind
from tailrace.hw.programs.image import Image
from tailrace.hw.programs.ir.exchange import Exchange
from tailrace.hw.programs.ir.offload import Offload
from tailrace.hw.programs.ir.rewrite import with_blocks
from tailrace.hw.programs.ir.statements import Allocate, Array, Store
from tailrace.hw.programs.ir.values import ADDRESS, INT64, as_value, symbol, wrap
from tailrace.hw.programs.ir.verify import verify
from tailrace.hw.programs.link import link
from tailrace.hw.programs.model import Model, _guarded


class NeighbourFailedError(Exception):
    pass


class Ring:
    """Called as the function is. `received` counts the bytes that have crossed its links."""

    def __init__(self, translation, routine):
        self._translation, self._devices, self.received = translation, routine.partition.devices, 0
        body = tuple(_guarded(tuple(self._with_queues(verify(routine).body))))
        self._model = Model(link(replace(routine, body=body)))

    def __call__(self, *arguments):
        bound = self._translation.bind(*arguments)
        return bound.result(Image(self._model.linked, bound.inputs).run(self._run))

    def alone(self, *arguments):
        bound = self._translation.bind(*arguments)
        return bound.result(self._model(bound.inputs))

    def _with_queues(self, block):
        for statement in block:
            if isinstance(statement, Offload) and statement.kind == RouterKind():
                work = Array.contiguous(symbol("work", ADDRESS), INT64, (as_value(len(statement.work)),))
                yield Allocate(work)
                yield from (Store(work, (as_value(k),), wrap(x, INT64)) for k, x in enumerate(statement.work))
                # Naming the array keeps it alive.
                sent = statement.body[0].body[0].array._replace(shape=(as_value(0),))
                yield Exchange(self, self._transfer, (work, sent), (), ())
            else:
                yield with_blocks(statement, self._with_queues)

    def _run(self, image):
        self._banks = [image.bank() for _ in range(self._devices)]
        self._inboxes = {(k, way): queue.SimpleQueue() for k in range(self._devices) for way in (-1, 1)}

        def device(number):
            own, bank = Image.__new__(Image), self._banks[number]
            vars(own).update(vars(image), registers=image.registers | image.placement.registers(number, ()))
            bank[image.registers[image.linked.registers[-2]] :] = 0x51 + number
            try:
                self._model.run(own, bank)
            except NeighbourFailedError:
                pass
            finally:
                for way in -1, 1:
                    self._inboxes[(number + way) % self._devices, way].put(None)

        with ThreadPoolExecutor(self._devices) as pool:
            list(pool.map(device, range(self._devices)))
        return image.gather(self._banks)

    def _transfer(self, sources, _):
        number, bank = next((k, x) for k, x in enumerate(self._banks) if np.may_share_memory(x, sources[0]))
        north, northward, south, southward, runs, stride, rounds = sources[0].view(np.int64).tolist()
        blocks = {
            way: [slice(start + k * stride, start + k * stride + size) for k in range(runs)]
            for way, start, size in ((-1, north, northward), (1, south, southward))
        }
        for _ in range(max(rounds, 1)):
            for way, block in blocks.items():
                message = [(run, bank[run].copy()) for run in block], rounds > 0
                self._inboxes[(number + way) % self._devices, way].put(message)
            for way in blocks if rounds else ():
                is_final = False
                while not is_final:
                    if (message := self._inboxes[number, way].get(timeout=60)) is None:
                        raise NeighbourFailedError
                    parts, is_final = message
                    for run, contents in parts:
                        bank[run] = contents
                        self.received += len(contents)
                blocks[way] = [run for run, _ in parts]
        return ()
