from tailrace.hw.patterns.pairs.engine import Engine


def queue_depth(engine: Engine) -> int:
    """How many replies `core` queues."""
    return (engine.reply_latency if engine.reaction else min(2 * engine.lanes, engine.reply_latency)) + 4
