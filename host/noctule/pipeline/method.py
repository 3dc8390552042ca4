"""The choices that a user can make about how calls are found and timed."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Method:
    template: Path | None = None  # a recording of one clean call; None makes each call its own template
    gcc_phat: bool = False  # time by the phase transform, in place of the matched filter

    def __str__(self) -> str:
        timing = "GCC-PHAT" if self.gcc_phat else "matched filter"
        return f"{timing}, with {f'the template {self.template}' if self.template else 'each call as its own template'}"
