"""NumPy's bit generators PCG64 and Philox, and their seeding, bit for bit.

They are from O'Neill, "PCG: a family of simple fast space-efficient statistically good algorithms for random
number generation", and from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3".
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from tailrace.hw.programs.front.intrinsics import assume, build, is_constant, multiply_high, on_host, refuse
from tailrace.hw.programs.front.registry import implements, stands_for
from tailrace.hw.programs.library.axes import Array

Word: TypeAlias = Any
"""A uint64 scalar."""
Wide: TypeAlias = tuple[Word, Word]
"""A number of 128 bits, the low word first."""

ZERO, ONE = np.uint64(0), np.uint64(1)


def _wide(number: int) -> Wide:
    return np.uint64(number % 2**64), np.uint64((number >> 64) % 2**64)


def _sum(a: Wide, b: Wide) -> Wide:
    low = a[0] + b[0]
    return low, a[1] + (b[1] + (low < a[0]))


def _difference(a: Wide, b: Wide) -> Wide:
    return a[0] - b[0], a[1] - (b[1] + (a[0] < b[0]))


def _product(a: Wide, b: Wide) -> Wide:
    return a[0] * b[0], multiply_high(a[0], b[0]) + a[0] * b[1] + a[1] * b[0]


class BitGenerator:
    """A stream of 64-bit words. One that is asked for 32 bits keeps the other half for next time."""

    has_half: Any
    half: Any

    def word(self) -> Word:
        """The next."""
        raise NotImplementedError

    def words(self, count: int, convert: Callable[[Word], Any], dtype: Any) -> Array:
        """A function of each of the next words."""
        raise NotImplementedError

    def hashes(self, count: int, convert: Callable[[Word], Any], dtype: Any) -> Array:
        """A function of each of `count` random words that are not the stream's own, and follow from its next.

        Each needs only its own number, so they can be made where they are used, and side by side.
        """
        key = self.word()
        return build((count,), lambda k: convert(_mixed(key, np.uint64(k))), dtype)

    def half_word(self) -> Any:
        """The next uint32."""
        result = self.half
        if not self.has_half:
            word = self.word()
            result, self.half = np.uint32(word & 0xFFFFFFFF), np.uint32(word >> 32)
        self.has_half = not self.has_half
        return result

    def half_words(self, count: int) -> Array:
        """The next so many."""
        kept = int(self.has_half)
        words = self.words((count - kept + 1) // 2, lambda word: word, np.uint64)
        halves = np.empty((len(words) + 1, 2), np.uint32)
        halves[0, 1] = self.half
        halves[1:, 0], halves[1:, 1] = words & 0xFFFFFFFF, words >> 32
        self.has_half, self.half = (count - kept) % 2 == 1, halves[len(words), 1]
        return halves.ravel()[2 - kept : 2 - kept + count]

    def _take(self, fields: dict[str, Any]) -> None:
        for name, value in fields.items():
            setattr(self, name, value)


def _mixed(key: Word, number: Word) -> Word:
    """SplitMix64, of Steele, Lea and Flood, "Fast Splittable Pseudorandom Number Generators".

    The key comes in again halfway, so that the sequences of two keys never run into each other.
    """
    word = key + number * np.uint64(0x9E3779B97F4A7C15)
    word = (word ^ word >> 30) * np.uint64(0xBF58476D1CE4E5B9) ^ key
    word = (word ^ word >> 27) * np.uint64(0x94D049BB133111EB)
    return word ^ word >> 31


def _halves(state: dict[str, Any]) -> dict[str, Any]:
    return {"has_half": bool(state["has_uint32"]), "half": np.uint32(state["uinteger"])}


def _with_halves(state: dict[str, Any], fields: dict[str, Any]) -> dict[str, Any]:
    fields = _halves(state) | fields
    return state | {"has_uint32": int(fields["has_half"]), "uinteger": int(fields["half"])}


MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
POWER, FIRST_STEP = _wide(MULTIPLIER), _wide(MULTIPLIER - 1)
DOUBLINGS = 12
LONGEST_RUN = 1 << DOUBLINGS
"""Of PCG64's words that are computed side by side."""


@implements(np.random.PCG64)
@stands_for(np.random.PCG64)
class PCG64(BitGenerator):
    """The state goes to `state × multiplier + increment`. Here that is `state + step`.

    Each step is the last times the multiplier. So the distance that k steps cover from the state number n is
    the multiplier to the power n, times the distance that they cover from the first.
    """

    state: Wide
    step: Wide

    def __init__(self, seed: Any = None) -> None:
        if _is_known(seed):
            self._take(on_host(_pcg64_fields, seed))
            return
        words = _seed_words(seed)
        increment = (words[3] << 1 | 1, words[2] << 1 | words[3] >> 63)
        state = _sum(increment, (words[1], words[0]))
        self.state, self.step = state, _sum(_product(state, FIRST_STEP), increment)
        self.has_half, self.half = False, np.uint32(0)
        self.word()

    @staticmethod
    def fields_of(original: Any) -> dict[str, Any]:
        state, increment = original.state["state"]["state"], original.state["state"]["inc"]
        step = state * (MULTIPLIER - 1) + increment
        return {"state": _wide(state), "step": _wide(step), **_halves(original.state)}

    @staticmethod
    def update(original: Any, fields: dict[str, Any]) -> None:
        state = _with_halves(original.state, fields)
        if "state" in fields:
            state["state"]["state"] = int(fields["state"][0]) | int(fields["state"][1]) << 64
        original.state = state

    def word(self) -> Word:
        self.state, self.step = _sum(self.state, self.step), _product(self.step, POWER)
        return _scrambled(self.state)

    def words(self, count: int, convert: Callable[[Word], Any], dtype: Any) -> Array:
        """In runs that double in length. The states of one run do not depend on each other."""
        results, first = np.empty(count, dtype), self.state
        distances = np.empty((min(count, LONGEST_RUN) + 1, 2), np.uint64)  # from the first state to the next
        distances[0, 0], distances[0, 1] = self.step
        state, scale, growth = first, _wide(1), POWER
        for run in range(DOUBLINGS + 2 + len(results) // LONGEST_RUN):
            done = max(run - DOUBLINGS, 1) << min(run, DOUBLINGS + 1) >> 1
            if done >= len(results):
                break
            length = min(max(done, 1), LONGEST_RUN, len(results) - done)
            # The table grows by as much as is read of it, so the two parts never meet.
            kept = length if 0 < done < LONGEST_RUN else 0
            assume(length <= len(distances) and (kept == 0 or length <= done <= len(distances) - length))
            for k in range(length):
                distance = _product(scale, (distances[k, 0], distances[k, 1]))
                results[done + k] = convert(_scrambled(_sum(state, distance)))
                if kept:
                    distances[done + k, 0], distances[done + k, 1] = _sum(_difference(state, first), distance)
            state = _sum(state, _product(scale, (distances[length - 1, 0], distances[length - 1, 1])))
            scale = _product(scale, growth)
            growth = scale if done < LONGEST_RUN else growth
        self.state, self.step = state, _sum(self.step, _product(_difference(state, first), FIRST_STEP))
        return results


def _scrambled(state: Wide) -> Word:
    folded, turn = state[0] ^ state[1], state[1] >> 58
    return folded >> turn | folded << (64 - turn & 63)


ROUNDS = 10
FACTORS = np.uint64(0xD2E7470EE14C6C93), np.uint64(0xCA5A826395121157)
KEY_STEPS = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBB67AE8584CAA73B)


@implements(np.random.Philox)
@stands_for(np.random.Philox)
class Philox(BitGenerator):
    """Each value of the counter is enciphered to a block of four words, of which `used` have been taken."""

    counter: tuple[Word, ...]
    key: Wide
    block: tuple[Word, ...]
    used: int

    def __init__(self, seed: Any = None) -> None:
        if _is_known(seed):
            self._take(on_host(_philox_fields, seed))
            return
        words = _seed_words(seed)
        self.counter, self.key, self.block, self.used = (ZERO,) * 4, (words[0], words[1]), (ZERO,) * 4, 4
        self.has_half, self.half = False, np.uint32(0)

    @staticmethod
    def fields_of(original: Any) -> dict[str, Any]:
        state = original.state
        words = {"counter": state["state"]["counter"], "key": state["state"]["key"], "block": state["buffer"]}
        return {name: tuple(array) for name, array in words.items()} | {
            "used": state["buffer_pos"],
            **_halves(state),
        }

    @staticmethod
    def update(original: Any, fields: dict[str, Any]) -> None:
        fields = Philox.fields_of(original) | fields
        state = _with_halves(original.state, fields)
        state["state"]["counter"] = np.array(fields["counter"], np.uint64)
        original.state = state | {
            "buffer": np.array(fields["block"], np.uint64),
            "buffer_pos": int(fields["used"]),
        }

    def word(self) -> Word:
        if self.used >= 4:
            self.counter = _counted(self.counter, ONE)
            block, key = self.counter, self.key
            for _ in range(ROUNDS):
                block, key = _round(block, key), _next_key(key)
            self.block, self.used = block, 0
        self.used += 1
        low, high = self.block[:2] if self.used <= 2 else self.block[2:]
        return low if self.used % 2 else high

    def words(self, count: int, convert: Callable[[Word], Any], dtype: Any) -> Array:
        """Round by round over all blocks, so that the rounds share two multipliers."""
        length = max((self.used + count - 1) // 4, 0)
        blocks, key = np.empty((length + 1, 4), np.uint64), self.key
        _put(blocks[0], self.block)
        for k in range(1, length + 1):
            _put(blocks[k], _counted(self.counter, np.uint64(k)))
        for _ in range(ROUNDS):
            for k in range(1, length + 1):
                _put(blocks[k], _round(_four(blocks[k]), key))
            key = _next_key(key)
        stream, start = blocks.ravel(), self.used
        self.counter, self.block = _counted(self.counter, np.uint64(length)), _four(blocks[length])
        self.used += count - 4 * length
        return build((count,), lambda k: convert(stream[start + k]), dtype)


def _four(row: Array) -> tuple[Word, ...]:
    return row[0], row[1], row[2], row[3]


def _put(row: Array, block: tuple[Word, ...]) -> None:
    row[0], row[1], row[2], row[3] = block


def _counted(counter: tuple[Word, ...], more: Word) -> tuple[Word, ...]:
    low = _sum((counter[0], counter[1]), (more, ZERO))
    return (*low, *_sum((counter[2], counter[3]), (np.uint64(low[1] < counter[1]), ZERO)))


def _round(block: tuple[Word, ...], key: Wide) -> tuple[Word, ...]:
    return (
        multiply_high(FACTORS[1], block[2]) ^ block[1] ^ key[0],
        FACTORS[1] * block[2],
        multiply_high(FACTORS[0], block[0]) ^ block[3] ^ key[1],
        FACTORS[0] * block[0],
    )


def _next_key(key: Wide) -> Wide:
    return key[0] + KEY_STEPS[0], key[1] + KEY_STEPS[1]


def _is_known(seed: Any) -> bool:
    if seed is None:
        refuse("the device has no entropy; give the generator a seed, or pass one as an argument")
    if not is_constant(seed) and (np.ndim(seed) or np.result_type(seed).kind not in "iu"):
        refuse("a seed that varies must be one integer")
    return is_constant(seed)


def _pcg64_fields(seed: Any) -> dict[str, Any]:
    return PCG64.fields_of(np.random.PCG64(seed))


def _philox_fields(seed: Any) -> dict[str, Any]:
    return Philox.fields_of(np.random.Philox(seed))


def _seed_words(seed: Any) -> Array:
    """Four words of NumPy's `SeedSequence(seed)`: a pool of hashes, each mixed into the others."""
    if seed < 0:
        raise ValueError("expected non-negative integer")
    pool, salt = np.zeros(4, np.uint32), np.uint32(0x43B0D7E5)
    pool[0], pool[1] = np.uint64(seed) & 0xFFFFFFFF, np.uint64(seed) >> 32
    for k in range(4):
        pool[k], salt = _hashed(pool[k], salt, 0x931E8875)
    for pair in range(16):
        if pair >> 2 != pair & 3:
            hashed, salt = _hashed(pool[pair >> 2], salt, 0x931E8875)
            mixed = pool[pair & 3] * 0xCA01F9DD - hashed * 0x4973F715
            pool[pair & 3] = mixed ^ mixed >> 16
    words, salt = np.zeros(4, np.uint64), np.uint32(0x8B51F9DD)
    for k in range(8):
        hashed, salt = _hashed(pool[k & 3], salt, 0x58F38DED)
        words[k >> 1] = words[k >> 1] >> 32 | np.uint64(hashed) << 32
    return words


def _hashed(value: Any, salt: Any, factor: int) -> tuple[Any, Any]:
    """The hash, and the next salt."""
    product = (value ^ salt) * (salt * factor)
    return product ^ product >> 16, salt * factor
