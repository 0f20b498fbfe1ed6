import numpy as np

from testbench.hw.programs.library.judge import agree, cases, normal

A = normal(4, 8)


@cases(
    *[(lambda a: (np.fft.fft(a), np.fft.ifft(a)), normal(n, dtype=complex)) for n in (1, 2, 256, 12)],
    (lambda a: (np.fft.fft(a, 16, norm="ortho"), np.fft.ifft(a, 2, 0, "forward")), A.astype(np.float32)),
    (lambda a: (np.fft.rfft(a), np.fft.irfft(a + 1j, 8), np.fft.irfft(a[:, :5]), np.fft.irfft(a, 7)), A),
    (lambda a: (np.fft.fft2(a), np.fft.ifft2(a, (2, 16))), A),
    (lambda a: np.fft.irfft2(np.fft.rfftn(a) * 1j), A),
    (
        lambda a, n: (np.fft.fftfreq(n, 0.1), np.fft.rfftfreq(n), np.fft.fftshift(a), np.fft.ifftshift(a, 1)),
        A[:3, :5],
        7,
    ),
)
def test_as_in_numpy(engine, function, args):
    agree(engine, function, args, ulps=8)
