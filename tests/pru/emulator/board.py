"""A folder that stands for a BeagleBone's root: device tree, remoteproc, /dev/mem and /lib/firmware."""

import mmap
import struct
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from noctule_node.pru import memory, pins, timing
from noctule_node.pru.board import CORE_NAMES
from tests.pru.emulator.converter import Converter
from tests.pru.emulator.subsystem import RAM_BYTES, Costs, Subsystem


def ring_bytes(frames: int) -> int:
    return memory.Ring.FRAMES + frames * memory.FRAME_BYTES


class EmulatedBoard:
    """The cores run only within `run`, or by themselves within `running`."""

    def __init__(self, root: Path, converter: Converter, reserved_bytes: int = memory.RING_BYTES) -> None:
        self.root, self.converter = root, converter
        self.ring_node = root / f"sys/firmware/devicetree/base/reserved-memory/{memory.RING_NAME}@90000000"
        # The numbers are not those of the cores, and the power management core is among them.
        remoteproc = root / "sys/class/remoteproc"
        self.core_folders = [remoteproc / "remoteproc2", remoteproc / "remoteproc0"]
        for folder, name in zip(
            [*self.core_folders, remoteproc / "remoteproc1"], [*CORE_NAMES, "wkup_m3"], strict=True
        ):
            _create(folder / "name", f"{name}\n".encode())
            _create(folder / "state", b"offline\n")
        _create(self.ring_node / "reg", struct.pack(">II", memory.RING_ADDRESS, reserved_bytes))
        _create(self.ring_node / "no-map", b"")
        after = memory.RING_ADDRESS + reserved_bytes
        iomem = f"80000000-8fffffff : System RAM\n  80008000-80dfffff : Kernel code\n{after:x}-9fdfffff : System RAM\n"
        _create(root / "proc/iomem", iomem.encode())
        _create(root / "dev/mem", b"")
        (root / "lib/firmware").mkdir(parents=True, exist_ok=True)
        with (root / "dev/mem").open("r+b") as physical:
            physical.truncate(after)  # sparse
            ram = mmap.mmap(physical.fileno(), RAM_BYTES, offset=memory.SUBSYSTEM_ADDRESS)
            ddr = mmap.mmap(physical.fileno(), reserved_bytes, offset=memory.RING_ADDRESS)
        for pin in pins.PINS.values():
            self.set_pad(pin.pad, pin.setting)
        self.subsystem = Subsystem(converter, ram, ddr, Costs())
        self._lock = threading.Lock()
        self._is_open, self._is_free = True, False
        self._error: BaseException | None = None
        self._kernel = threading.Thread(target=self._serve)

    def __enter__(self) -> "EmulatedBoard":
        self._kernel.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_open = False
        self._kernel.join()
        (self.root / "dev/mem").unlink(missing_ok=True)  # some file systems keep no holes
        if self._error:
            raise self._error

    def set_pad(self, pad: int, setting: int) -> None:
        with (self.root / "dev/mem").open("r+b") as physical:
            physical.seek(pins.PAD_REGISTERS + pad)
            physical.write(struct.pack("<I", setting))

    def run(self, cycles: int) -> None:
        with self._lock:
            self.subsystem.run(cycles)

    @contextmanager
    def running(self) -> Iterator[None]:
        """As fast as the emulator goes, which is far slower than a board."""
        self._is_free = True
        try:
            yield
        finally:
            self._is_free = False

    def _serve(self) -> None:
        try:
            while self._is_open:
                with self._lock:
                    self._obey_remoteproc()
                if self._is_free and all(self.subsystem.cores) and not self.subsystem.halted:
                    self.run(timing.CLOCK_HZ // 2000)
                else:
                    time.sleep(0.002)
        except BaseException as error:
            self._error = error

    def _obey_remoteproc(self) -> None:
        for number, folder in enumerate(self.core_folders):
            command = (folder / "state").read_text()
            if command == "start":
                assert self.subsystem.cores[number] is None, "EBUSY: the core is running"
                image = self.root / "lib/firmware" / (folder / "firmware").read_text()
                self.subsystem.start(number, image.read_bytes())
                (folder / "state").write_text("running\n")
            elif command == "stop":
                assert self.subsystem.cores[number], "EINVAL: the core is not running"
                self.subsystem.stop(number)
                (folder / "state").write_text("offline\n")


def _create(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
