"""Discrete Fourier transforms. A transform's length is fixed, and its twiddle factors are constants.

A power of two takes Stockham's form of the radix-2 transform, which needs no reordering and is one loop a
stage. Any other length is a convolution of such transforms (Bluestein, "A linear filtering approach to the
computation of discrete Fourier transform"), at about six times the cost.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.fft

from tailrace.hw.programs.front.intrinsics import fixed, make_complex, on_host, refuse
from tailrace.hw.programs.front.registry import implements
from tailrace.hw.programs.library.axes import Array, along, axes_of, axis_of, inexact, part, replaced


@implements(np.fft.fft, scipy.fft.fft)
def fft(a: Array, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    return _transform(a, n, axis, norm, -1)


@implements(np.fft.ifft, scipy.fft.ifft)
def ifft(a: Array, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    return _transform(a, n, axis, norm, 1)


@implements(np.fft.rfft, scipy.fft.rfft)
def rfft(a: Array, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    if np.iscomplexobj(a):
        refuse("rfft takes real numbers; use fft")
    spectrum = fft(a, n, axis, norm)
    axis = axis_of(spectrum, axis)
    return part(spectrum, axis, slice(spectrum.shape[axis] // 2 + 1)).copy()


@implements(np.fft.irfft, scipy.fft.irfft)
def irfft(a: Array, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    a = _complex(a)
    axis = axis_of(a, axis)
    length = fixed(2 * (a.shape[axis] - 1) if n is None else n)

    def mirrored(row: Array, i: int) -> Any:
        x = _or_zero(row, min(i, length - i))
        return x if 2 * i <= length else np.conj(x)

    return ifft(along(a, axis, max(length, 0), mirrored), length, axis, norm).real.copy()


@implements(np.fft.fftn, scipy.fft.fftn)
def fftn(a: Array, s: Any = None, axes: Any = None, norm: str | None = None) -> Array:
    return _in_turn(fft, a, _plan(a, s, axes), norm)


@implements(np.fft.ifftn, scipy.fft.ifftn)
def ifftn(a: Array, s: Any = None, axes: Any = None, norm: str | None = None) -> Array:
    return _in_turn(ifft, a, _plan(a, s, axes), norm)


@implements(np.fft.rfftn, scipy.fft.rfftn)
def rfftn(a: Array, s: Any = None, axes: Any = None, norm: str | None = None) -> Array:
    plan = _plan(a, s, axes)
    return _in_turn(fft, rfft(a, plan[-1][0], plan[-1][1], norm), plan[:-1], norm)


@implements(np.fft.irfftn, scipy.fft.irfftn)
def irfftn(a: Array, s: Any = None, axes: Any = None, norm: str | None = None) -> Array:
    plan = _plan(a, s, axes)
    return irfft(_in_turn(ifft, a, plan[:-1], norm), plan[-1][0], plan[-1][1], norm)


@implements(np.fft.fft2, scipy.fft.fft2)
def fft2(a: Array, s: Any = None, axes: Any = (-2, -1), norm: str | None = None) -> Array:
    return fftn(a, s, axes, norm)


@implements(np.fft.ifft2, scipy.fft.ifft2)
def ifft2(a: Array, s: Any = None, axes: Any = (-2, -1), norm: str | None = None) -> Array:
    return ifftn(a, s, axes, norm)


@implements(np.fft.rfft2, scipy.fft.rfft2)
def rfft2(a: Array, s: Any = None, axes: Any = (-2, -1), norm: str | None = None) -> Array:
    return rfftn(a, s, axes, norm)


@implements(np.fft.irfft2, scipy.fft.irfft2)
def irfft2(a: Array, s: Any = None, axes: Any = (-2, -1), norm: str | None = None) -> Array:
    return irfftn(a, s, axes, norm)


@implements(np.fft.fftfreq, scipy.fft.fftfreq)
def fftfreq(n: int, d: Any = 1.0) -> Array:
    index = np.arange(n)
    return np.where(2 * index < n, index, index - n) * (1.0 / (n * d))


@implements(np.fft.rfftfreq, scipy.fft.rfftfreq)
def rfftfreq(n: int, d: Any = 1.0) -> Array:
    return np.arange(n // 2 + 1) * (1.0 / (n * d))


@implements(np.fft.fftshift)
def fftshift(x: Array, axes: Any = None) -> Array:
    x = np.asarray(x)
    return np.roll(x, [x.shape[axis] // 2 for axis in axes_of(x, axes)], axes_of(x, axes))


@implements(np.fft.ifftshift)
def ifftshift(x: Array, axes: Any = None) -> Array:
    x = np.asarray(x)
    return np.roll(x, [-(x.shape[axis] // 2) for axis in axes_of(x, axes)], axes_of(x, axes))


def _plan(a: Array, lengths: Any, axes: Any) -> list[tuple[int | None, int]]:
    """Each transform's length and axis."""
    a = np.asarray(a)
    axes = axes_of(a, tuple(range(-len(lengths), 0)) if axes is None and lengths is not None else axes)
    if lengths is None:
        return [(None, axis) for axis in axes]
    if len(lengths) != len(axes):
        refuse("a transform takes as many lengths as axes")
    return [(a.shape[axis] if fixed(n) == -1 else n, axis) for n, axis in zip(lengths, axes, strict=True)]


def _in_turn(
    transform: Callable[..., Array], a: Array, plan: list[tuple[int | None, int]], norm: str | None
) -> Array:
    for length, axis in plan[::-1]:
        a = transform(a, length, axis, norm)
    return a


def _complex(a: Array) -> Array:
    a = inexact(a)
    return a if np.iscomplexobj(a) else a.astype(np.result_type(a.dtype, np.complex64))


def _or_zero(row: Array, index: int) -> Any:
    return row[index] if index < len(row) else row.dtype.type(0)


def _transform(a: Array, n: int | None, axis: int, norm: str | None, sign: int) -> Array:
    a = _complex(a)
    axis = axis_of(a, axis)
    length = fixed(a.shape[axis] if n is None else n)
    if length < 1 or norm not in (None, "backward", "ortho", "forward"):
        refuse("a transform has at least one point, and the norm 'backward', 'ortho' or 'forward'")
    a = a if n is None else along(a, axis, length, _or_zero)
    a = _stockham(a, axis, length, sign) if length & length - 1 == 0 else _bluestein(a, axis, length, sign)
    if norm != "ortho" and (norm == "forward") != (sign < 0):
        return a
    scale = length ** (-0.5 if norm == "ortho" else -1.0)
    return make_complex(a.real * scale, a.imag * scale)


def _stockham(a: Array, axis: int, length: int, sign: int) -> Array:
    if length == 1:
        return a.copy()
    twiddles = on_host(_twiddles, length, sign, a.dtype)
    a, groups, stride = np.ascontiguousarray(a), 1, length // 2
    while stride > 0:
        a = _butterflies(a, axis, twiddles, groups, stride)
        groups, stride = 2 * groups, stride >> 1
    return a


def _butterflies(a: Array, axis: int, twiddles: Array, groups: int, stride: int) -> Array:
    """Joins each pair of transforms whose elements alternate at that stride. All addresses are affine."""
    before, after = a.shape[:axis], a.shape[axis + 1 :]
    pairs, joined = a.reshape((*before, groups, 2, stride, *after)), np.empty(a.shape, a.dtype)
    halves = joined.reshape((*before, 2, groups, stride, *after))
    turns = twiddles.reshape((groups, stride))[(slice(None), slice(1), *[None] * len(after))]
    even, odd = part(pairs, axis + 1, 0), part(pairs, axis + 1, 1) * turns
    part(halves, axis, 0)[...] = even + odd
    part(halves, axis, 1)[...] = even - odd
    return joined


def _bluestein(a: Array, axis: int, length: int, sign: int) -> Array:
    padded = 1 << (2 * length - 2).bit_length()
    chirp, response = on_host(_chirps, length, padded, sign, a.dtype)
    spread = replaced((None,) * a.ndim, axis, slice(None))
    spectrum = fft(a * chirp[spread], padded, axis) * response[spread]
    return part(ifft(spectrum, padded, axis), axis, slice(length)) * chirp[spread]


def _twiddles(length: int, sign: int, dtype: Any) -> Array:
    """exp(±2πik / length) for half a turn. Each part is the sine of a small angle, so zeros are exact."""
    k = np.arange(length // 2)
    cosines, sines = np.sin(2 * np.pi * np.array([length / 4 - k, np.minimum(k, length / 2 - k)]) / length)
    return (cosines + 1j * sign * sines).astype(dtype)


def _chirps(length: int, padded: int, sign: int, dtype: Any) -> tuple[Array, Array]:
    """exp(±πik² / length), and the spectrum of the filter that is its conjugate for k of either sign."""
    k = np.arange(length)
    chirp = np.exp(sign * 1j * np.pi * (k * k % (2 * length)) / length)
    impulse = np.zeros(padded, complex)
    impulse[k] = impulse[-k] = chirp.conj()
    return chirp.astype(dtype), np.fft.fft(impulse).astype(dtype)
