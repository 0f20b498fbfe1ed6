"""Hardware that a host drives with one stream of commands, of several kinds and of any width."""

import enum
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from amaranth.hdl import Value
from amaranth.lib import data
from numpy.typing import ArrayLike, NDArray

from tailrace.hw.fabric.gearbox import Gear
from tailrace.hw.fabric.packing import Words, from_tdata, pack, unpack, word_bytes
from tailrace.hw.hardware import Hardware, Job, describe_fields


class Commands:
    """The layouts of a set of commands. A `word` is a one-hot byte for the kind, then its body."""

    def __init__(self, bodies: Mapping[enum.IntEnum, Mapping[str, Any]]) -> None:
        self.bodies = {kind: data.StructLayout(body) for kind, body in bodies.items()}
        self._size = max(map(word_bytes, self.bodies.values()))
        self.word = data.StructLayout({"kind": 8, "body": data.ArrayLayout(8, self._size)})

    def pack(self, kind: enum.IntEnum, /, **fields: ArrayLike) -> Words:
        """Command words of one kind, from an array for each field."""
        bodies = pack(self.bodies[kind], fields)
        words = np.zeros((len(bodies), 1 + self._size), np.uint8)
        words[:, 0], words[:, 1 : 1 + bodies.shape[1]] = 1 << kind, bodies
        return words

    def unpack(self, kind: enum.IntEnum, words: Words) -> dict[str, NDArray[Any]]:
        """The fields of those words that are of that kind."""
        return unpack(self.bodies[kind], words[are(kind, words), 1:])

    def view(self, kind: enum.IntEnum, word: data.View) -> Any:
        """In hardware, a word's body as that kind's."""
        return self.bodies[kind](from_tdata(self.bodies[kind], Value.cast(word.body)))


def are(kind: enum.IntEnum, words: Words) -> NDArray[np.bool_]:
    """A mask of the words that are commands of that kind."""
    return np.asarray(words[:, 0] == 1 << kind)


class Commanded(Hardware):
    """Hardware driven by commands. A command or reply that is wider than a stream takes several beats."""

    commands: Commands
    reply: data.StructLayout

    @cached_property
    def gear_in(self) -> Gear:
        return Gear.of(self.commands.word)

    @cached_property
    def gear_out(self) -> Gear:
        return Gear.of(self.reply)

    def job(self, commands: Words, replies: int, **options: Any) -> Job:
        """The job that sends these command words and expects that number of replies."""
        words, last = self.gear_in.to_beats(commands, np.arange(len(commands)) == len(commands) - 1)
        return Job(words=words, last=last, replies=replies * self.gear_out.beats, **options)

    def commands_of(self, job: Job) -> Words:
        """The command words of a job."""
        return self.gear_in.to_words(job.words, job.last)[0]

    def replies_of(self, beats: Words) -> dict[str, NDArray[Any]]:
        """The fields of the replies that the stream gave."""
        return unpack(self.reply, self.gear_out.to_words(beats, np.zeros(len(beats), np.bool_))[0])

    def answer(self, **fields: ArrayLike) -> Words:
        """Reply beats from their fields, for an emulator."""
        replies = pack(self.reply, fields)
        return self.gear_out.to_beats(replies, np.zeros(len(replies), np.bool_))[0]

    def describe_words(self, formats: Mapping[str, object]) -> dict[str, Any]:
        """The commands and replies, for the manifest. A body's offsets count from the second byte."""
        return {
            "beats_in": self.gear_in.beats,
            "beats_out": self.gear_out.beats,
            "commands": [
                {"name": kind.name.lower(), "code": 1 << kind, "body": describe_fields(body, formats)}
                for kind, body in self.commands.bodies.items()
            ],
            "inputs": describe_fields(self.commands.word, {}),
            "outputs": describe_fields(self.reply, formats),
            "parameters": [],
        }
