from tailrace.sim.replay import Recording


def under_cocotb(hardware, simulator, /, *args, **kwargs):
    """The model's results, once the Verilog has given the same bits under gaps, stalls and a reset."""
    recording = Recording(hardware)
    results = hardware.compute(recording, *args, **kwargs)
    recording.replay(simulator)
    return results
