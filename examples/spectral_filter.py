"""Two tones, dug out of noise and mains hum by a filter on the spectrum."""

import numpy as np

import tailrace as tr


def band_pass(signal, sample_rate, low, high):
    """Keeps the band between two frequencies, with the smooth edges of a Butterworth filter."""
    frequency = np.fft.rfftfreq(signal.shape[-1], 1 / sample_rate)
    gain = 1 / (1 + (frequency / high) ** 16) - 1 / (1 + (frequency / low) ** 16)
    return np.fft.irfft(np.fft.rfft(signal) * gain.astype(signal.dtype))


def arguments(channels=16, samples=4096):
    t = np.arange(samples) / 4096
    tones = np.sin(2 * np.pi * 110 * t) + np.sin(2 * np.pi * 124 * t)
    noise = np.random.default_rng(0).normal(0, 1.5, (channels, samples))
    return (tones + 2 * np.sin(2 * np.pi * 50 * t) + noise).astype(np.float32), 4096.0, 90.0, 150.0


if __name__ == "__main__":
    cleaner = tr.program(band_pass, *arguments())
    difference = abs(cleaner.model(*arguments()) - band_pass(*arguments())).max()
    print(f"the largest difference from NumPy is {difference:.1e}")
