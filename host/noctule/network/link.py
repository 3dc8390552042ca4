"""The conversation with one node, across any number of connections. Times are on the monotonic clock."""

import time
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from noctule.cage.array import Node
from noctule.network.connection import Connection, Context
from noctule.network.credentials import Credentials
from noctule.network.cursor import NodeClock, Stretch
from noctule.recording.blocks import Block
from noctule_protocol import messages
from noctule_protocol.messages import MAX_CREDIT, Frames, Report, SourceState, Started, Stopped, Weather
from noctule_protocol.wire import ProtocolError

STATUS_INTERVAL_S = 1.0
TIMEOUT_S = 3.0  # of any command. A new connection also ends TCP's own back-off, which after a cut can last minutes
RETRY_S = 0.25
ON_TIME_S = 0.05  # a subscription that begins this close to the instant asked for did not have to wait for its stream


@dataclass(frozen=True)
class LinkStatus:
    node: str
    connected: bool = False
    problem: str | None = None  # cause and remedy
    silent_s: float | None = None  # since it was last heard; None if it never was
    software: str | None = None
    source_state: SourceState | None = None
    stream: int | None = None
    rate_hz: float | None = None
    channels: int | None = None
    bytes_per_s: float = 0.0
    backlog_s: float | None = None  # how far back the node keeps frames
    held_s: float = 0.0  # how much it holds now
    overrun_frames: int = 0  # lost on the node itself, since its daemon started
    air: Weather | None = None
    lag_s: float = 0.0  # the age of the last frame that this reader has
    frames: int = 0
    frames_lost: int = 0  # asked for, and no longer on the node
    frames_skipped: int = 0  # passed over by a reader that lagged


@dataclass
class Wish:
    """Which frames a reader wants. All its links share one."""

    start: float | None  # None wants no frames, only status
    stop: float | None = None
    seconds: float | None = None  # count out exactly this many, where one stream spans them
    max_lag_s: float | None = None
    live: bool = True


class Link:
    def __init__(self, node: Node, credentials: Credentials, context: Context, wish: Wish) -> None:
        self.node, self.credentials, self._context, self._wish = node, credentials, context, wish
        self.stretches: list[Stretch] = []
        self.connection: Connection | None = None
        self.done = False  # it has all that was wished for, or has been given up
        self.progress = 0  # rises with each block
        self._status = LinkStatus(node.name)
        self._frames = self._lost = self._skipped = 0
        self._requests = count(1)
        self._clock = NodeClock()
        self._heard: float | None = None
        self._retry = self._deadline = self._next_status = 0.0
        self._awaited: int | None = None  # the `Start` that has no reply yet
        self._is_subscribed = self._is_stopping = self._is_skipping = False
        self._asked_ago_s = 0.0
        self._owed = 0  # blocks received since the last `Credit`

    def status(self, now: float) -> LinkStatus:
        is_flowing = self.stretches and not self.done and self._status.source_state == "running"
        return replace(
            self._status,
            silent_s=None if self._heard is None else now - self._heard,
            lag_s=self.stretches[-1].lag_s(now) if is_flowing else 0.0,
            frames=self._frames,
            frames_lost=self._lost,
            frames_skipped=self._skipped,
        )

    def tend(self, now: float) -> None:
        """Do whatever time has made due."""
        if self.done:
            return
        if self.connection is None:
            if now < self._retry:
                return
            self.connection = Connection(self._context, self.credentials)
            self._deadline, self._next_status, self._clock = now + TIMEOUT_S, now, NodeClock()  # it may have rebooted
        elif now > self._deadline:
            self._drop(f"no answer for {TIMEOUT_S:.0f} s. Check its power, its cable and the address", now)
            return
        if now >= self._next_status:
            self._next_status = now + STATUS_INTERVAL_S
            self.connection.send(messages.Status(next(self._requests)))
        if self._is_subscribed and not self._is_stopping and (ago_s := self._stop_ago_s(now)) is not None:
            self._is_stopping = True
            self.connection.send(messages.Stop(next(self._requests), ago_s))

    def receive(self) -> list[Block]:
        """The blocks that have come; one window at most, so that a node that catches up starves no other."""
        blocks: list[Block] = []
        try:
            for _ in range(2 * MAX_CREDIT):
                if self.connection is None or (reply := self.connection.receive()) is None:
                    break
                now = time.monotonic()
                self._heard, self._deadline = now, now + TIMEOUT_S
                if isinstance(reply, Frames):
                    blocks += self._on_frames(reply, now)
                elif isinstance(reply, Report):
                    self._on_report(reply, now)
                elif isinstance(reply, Started):
                    self._on_started(reply, now)
                elif isinstance(reply, Stopped):
                    self._on_stopped(reply)
                else:
                    self._drop(f"it refused a request: {reply.reason}", now)
        except ProtocolError as error:
            self._drop(str(error), time.monotonic())
        if self.connection and self._owed >= MAX_CREDIT // 2:
            self.connection.send(messages.Credit(self._owed))
            self._owed = 0
        return blocks

    def check(self, now: float) -> None:
        if self.connection and (failure := self.connection.failure()):
            self._drop(failure, now)

    def finish(self) -> None:
        self.done = True
        self._disconnect()

    def _disconnect(self) -> None:
        if self.connection:
            self.connection.close()
        self.connection, self._awaited = None, None
        self._is_subscribed = self._is_stopping = False

    def _drop(self, problem: str, now: float) -> None:
        self._disconnect()
        self._retry = now + RETRY_S
        self._status = replace(
            self._status, connected=False, problem=f"{self.credentials.address}: {problem}", air=None
        )

    def _stop_ago_s(self, now: float) -> float | None:
        stop = self._wish.stop
        if stop is not None and self._wish.seconds and self.stretches and self.stretches[-1].limit is not None:
            stop += 0.5 + 1e-3 * self._wish.seconds  # the count ends it first, however slow its crystal
        return now - stop if stop is not None and now >= stop else None

    def _start(self, now: float) -> None:
        assert self.connection and self._wish.start is not None
        self._awaited, self._is_subscribed, self._owed = next(self._requests), False, 0
        start = messages.Start(self._awaited, MAX_CREDIT, stop_ago_s=self._stop_ago_s(now), live=self._wish.live)
        if self.stretches and not self._is_skipping:
            start = replace(start, stream=self.stretches[-1].stream, first=self.stretches[-1].end)
        elif not self._is_skipping:
            start = replace(start, ago_s=max(now - self._wish.start, 0.0))
        self._is_stopping = start.stop_ago_s is not None
        self._asked_ago_s = start.ago_s
        self.connection.send(start)

    def _on_report(self, report: Report, now: float) -> None:
        layout = report.layout
        self._clock.observe(report.clock_s, now)
        self._status = LinkStatus(
            node=self.node.name,
            connected=True,
            problem=(report.detail or report.state) if report.state != "running" else self._misfit(layout.channels),
            software=report.software,
            source_state=report.state,
            stream=report.stream,
            rate_hz=layout.rate_hz,
            channels=layout.channels,
            bytes_per_s=layout.true_rate_hz * layout.frame_bytes,
            backlog_s=report.backlog_s,
            held_s=report.held_s,
            overrun_frames=report.overrun_frames,
            air=report.air,
        )
        # Only now, for a request that waited for the handshake would name the wrong instant.
        if self._wish.start is not None and not self._is_subscribed and self._awaited is None:
            self._start(now)

    def _misfit(self, channels: int) -> str | None:
        needed = max(*self.node.channels, self.node.sync_channel or 0)
        if channels == needed or (channels > needed and self.node.spare_channels):
            return None
        return f"it has {channels} channels, and the array describes {needed}. Correct microphones_m and sync_channel"

    def _on_started(self, started: Started, now: float) -> None:
        if started.request != self._awaited:
            return
        self._awaited, self._is_subscribed = None, True
        if self.stretches and self.stretches[-1].stream == started.stream:
            stretch = self.stretches[-1]
            if started.layout != stretch.layout:
                raise ProtocolError("a stream changed its layout")
            if self._is_skipping and started.first > stretch.end:
                self._skipped += started.first - stretch.end
                stretch.end = started.first
        else:
            stretch = Stretch(started.stream, started.layout, started.first, started.first)
            is_on_time = not self.stretches and abs(started.clock_s - started.time_s - self._asked_ago_s) < ON_TIME_S
            if self._wish.seconds is not None and is_on_time:
                stretch.limit = stretch.first + round(self._wish.seconds * stretch.layout.rate_hz)
            self.stretches.append(stretch)
        self._clock.observe(started.clock_s, now)
        stretch.date(started.first, started.time_s + self._clock.offset_s, now)
        self._is_skipping = False

    def _on_frames(self, frames: Frames, now: float) -> list[Block]:
        if not self._is_subscribed:
            return []  # under way when the reader skipped ahead
        self._owed += 1
        self.progress += 1
        stretch = self._stretch_of(frames.stream)
        layout = stretch.layout
        if len(frames.data) % layout.frame_bytes or frames.first < stretch.end:
            raise ProtocolError("a block holds part of a frame, or frames that came before")
        samples = np.frombuffer(frames.data, layout.sample_format).reshape(-1, layout.channels)
        first = frames.first
        self._clock.observe(frames.time_s + len(samples) / layout.true_rate_hz, now)
        stretch.date(first, frames.time_s + self._clock.offset_s, now)
        if stretch.limit is not None:
            first = min(first, stretch.limit)
            samples = samples[: stretch.limit - first]
        self._lost += first - stretch.end
        stretch.end, stretch.confirmed = first + len(samples), not frames.data
        if stretch.end == stretch.limit:
            stretch.confirmed = True
            self.finish()
        if (max_lag_s := self._wish.max_lag_s) is not None and len(samples):
            if stretch.lag_s(now) > max_lag_s:
                self._is_skipping = True
                self._start(now)
            if self._is_skipping or self._misfit(layout.channels):  # a misfit is worth recording, not analysing
                self._skipped += len(samples)
                return []
        self._frames += len(samples)
        return [Block(self.node.name, stretch.stream, first, samples, layout.rate_hz)] if len(samples) else []

    def _on_stopped(self, stopped: Stopped) -> None:
        if not (self._is_subscribed and self._is_stopping):
            return
        stretch = self._stretch_of(stopped.stream)
        end = max(stretch.end, min(stopped.end, stretch.limit or stopped.end))
        self._lost += end - stretch.end
        stretch.end, stretch.confirmed = end, True
        self.finish()

    def _stretch_of(self, stream: int) -> Stretch:
        if self.stretches[-1].stream != stream:
            self.stretches.append(Stretch(stream, self.stretches[-1].layout, 0, 0))
        return self.stretches[-1]
