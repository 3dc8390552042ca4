"""A weather sensor on a pseudo-terminal."""

import contextlib
import os
import threading
import tty
from collections.abc import Iterator, Sequence


def sentence(body: str) -> bytes:
    checksum = 0
    for byte in body.encode():
        checksum ^= byte
    return f"${body}*{checksum:02X}\r\n".encode()


MDA = sentence("WIMDA,28.0535,I,0.9500,B,28.5,C,12.0,C,71.0,,22.7,C,,T,,M,,N,,M")  # 28.5 °C, 71 %, 95 kPa


@contextlib.contextmanager
def fake_sensor(lines: Sequence[bytes]) -> Iterator[str]:
    """Yield the port's path. The sensor sends the current contents of `lines` ten times a second."""
    sensor, port = os.openpty()
    tty.setraw(port)
    os.set_blocking(sensor, False)
    done = threading.Event()

    def talk() -> None:
        while not done.wait(0.1):
            with contextlib.suppress(BlockingIOError):
                os.write(sensor, b"".join(lines))

    thread = threading.Thread(target=talk)
    thread.start()
    try:
        yield os.ttyname(port)
    finally:
        done.set()
        thread.join()
        os.close(sensor)
        os.close(port)
