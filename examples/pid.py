"""A PID controller with anti-windup, whose gains can be rewritten while it runs."""

import numpy as np

import tailrace as tr


def pid(setpoints, measurements, *, kp=3.0, ki=0.125, kd=2.0, limit=1.0):
    integral, before = 0.0, 0.0
    for setpoint, measured in zip(setpoints, measurements, strict=True):
        error = setpoint - measured
        wanted = kp * error + integral - kd * (measured - before)
        drive = min(max(wanted, -limit), limit)
        if drive == wanted or (error > 0) != (wanted > 0):  # at the limit, integrate only away from it
            integral += ki * error
        before = measured
        yield drive


def arguments(count=600):
    """The setpoints, and the temperature of an oven that this controller drives in Python."""
    setpoints = np.repeat([0.8, 0.3, 0.6], count // 3)
    heater, temperatures = 0.0, [0.0]
    for drive in pid(setpoints, (temperatures[n] for n in range(len(setpoints)))):
        heater += 0.3 * (drive - heater)
        temperatures.append(temperatures[-1] + 0.025 * (heater - temperatures[-1]))
    return setpoints, np.array(temperatures[:-1])


def compiled():
    return tr.stream(pid, format="q4.14", part="xc7a100t", mhz=100)


if __name__ == "__main__":
    print(controller := compiled())
    found, exact = controller.model(*arguments()), np.array(list(pid(*arguments())))
    print(f"the drive is within {np.abs(found - exact).max():.0e} of Python's")
