"""The daemon's frame source on a real node."""

import logging
import time

from noctule_node.pru import memory, timing
from noctule_node.pru.board import Board
from noctule_node.pru.firmware import FAULTS, Firmware
from noctule_node.source import Chunk, NodeError, SourceStatus
from noctule_protocol.messages import Layout

RETRY_S = 1.0
SILENCE_S = 5.0  # firmware that reports no fault but gives no frame for this long is restarted
SILENT = "the firmware delivers no frames. See `dmesg | grep remoteproc`, and stop other programs that use the PRUs."

log = logging.getLogger(__name__)


class PruSource:
    """After a fault it keeps resetting the converter until that works again. The frames then begin a new stream."""

    def __init__(self, board: Board, cycles: int = timing.FRAME_CYCLES, sync_output: bool = False) -> None:
        self.layout = Layout(memory.CHANNELS, timing.CLOCK_HZ, cycles)
        self._settings = cycles, sync_output
        self._fault = ""
        self._restart_at = -float("inf")
        self._firmware = Firmware(board)
        try:
            if not self._firmware.owns:
                raise NodeError("another noctule-node has the PRUs. Stop it with `sudo systemctl stop noctule-node`.")
            self._start()
        except BaseException:
            self.close()
            raise

    def read(self) -> list[Chunk]:
        now, status = time.monotonic(), self._firmware.status
        is_new, chunks = self._reader.end == 0, self._reader.read()
        if chunks:
            self._last_frame_at = now
            if self._fault and status not in FAULTS:
                self._set_fault("")
            # The backlog detects a new stream by a step back in the index, so begin at 0 even if frame 0 was lost.
            return [Chunk(0, b""), *chunks] if is_new and chunks[0].first else chunks
        if status in FAULTS or now - self._last_frame_at > SILENCE_S:
            self._set_fault(FAULTS.get(status, SILENT))
            if now >= self._restart_at:
                self._restart_at = now + RETRY_S
                self._start()
        return []

    def status(self) -> SourceStatus:
        return SourceStatus("fault", self._fault) if self._fault else SourceStatus()

    def close(self) -> None:
        self._firmware.close()

    def _start(self) -> None:
        self._reader = self._firmware.start(*self._settings)
        self._last_frame_at = time.monotonic()

    def _set_fault(self, fault: str) -> None:
        if fault != self._fault:
            log.warning("%s", fault or "frames are coming again")
        self._fault = fault
