"""The one error that users see."""

from pathlib import Path


class InputError(Exception):
    """Something that the user can put right: `source` is the file, node or option at fault."""

    def __init__(self, source: str | Path, cause: str, remedy: str) -> None:
        super().__init__(source, cause, remedy)
        self.source, self.cause, self.remedy = str(source), cause, remedy

    def __str__(self) -> str:
        return f"{self.source}: {self.cause}. {self.remedy}."
