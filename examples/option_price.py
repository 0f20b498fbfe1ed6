"""The price of an Asian call option, which pays on a share's average price, by Monte Carlo."""

import numpy as np

import tailrace as tr


def asian_call(rng, spot, strikes, rate, volatility, years, dates, paths):
    """For each strike, the price and its standard error."""
    dt = years / dates
    share = np.full(paths, spot, dtype=np.float32)
    average = np.zeros_like(share)
    for _ in range(dates):
        shock = rng.standard_normal(paths, dtype=np.float32)
        share *= np.exp((rate - volatility**2 / 2) * dt + volatility * dt**0.5 * shock)
        average += share / dates
    payoff = np.maximum(average - strikes[:, None], 0)
    discount = np.exp(-rate * years)
    return discount * payoff.mean(axis=1), discount * payoff.std(axis=1) / paths**0.5


def arguments(paths=100_000, dates=52):
    strikes = np.linspace(80, 120, 9, dtype=np.float32)
    return np.random.default_rng(0), 100.0, strikes, 0.05, 0.2, 1.0, dates, paths


if __name__ == "__main__":
    pricer = tr.program(asian_call, *arguments())
    for name, function in (("tailrace", pricer.model), ("NumPy", asian_call)):
        prices, errors = function(*arguments())
        print(f"{name}: {prices[4]:.3f} ± {errors[4]:.3f} at the money")
