"""Links to a simulated board on which a test may lose, change or repeat what passes."""

import os
import select
import socket
import threading
import tty
from contextlib import contextmanager


@contextmanager
def _pumping(ends, move):
    is_over = threading.Event()

    def pump():
        while not is_over.is_set():
            for source in select.select(ends, [], [], 0.02)[0]:
                move(source)

    (thread := threading.Thread(target=pump)).start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()


@contextmanager
def relayed(port, tamper):
    """A terminal whose bytes pass `tamper` on their way to the board's and back."""
    near, host = os.openpty()
    far = os.open(port, os.O_RDWR | os.O_NOCTTY)
    tty.setraw(host)

    def move(source):
        if data := os.read(source, 4096):
            os.write(far if source == near else near, tamper(data))

    try:
        with _pumping([near, far], move):
            yield os.ttyname(host)
    finally:
        for each in near, host, far:
            os.close(each)


@contextmanager
def routed(port, tamper):
    """A loopback address at which each datagram becomes those that `tamper(data, is_to_board)` gives."""
    address, _, number = port.partition(":")
    ends = {True: (address, int(number))}

    def move(relay):
        data, sender = relay.recvfrom(2048)
        if is_to_board := sender != ends[True]:
            ends[False] = sender
        for each in tamper(data, is_to_board):
            relay.sendto(each, ends[is_to_board])

    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as relay:
        relay.bind(("127.0.0.1", 0))
        with _pumping([relay], move):
            yield f"127.0.0.1:{relay.getsockname()[1]}"
