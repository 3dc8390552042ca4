"""The schemas of the requests, and the JSON of the answers."""

from typing import TypeVar

from aiohttp import web
from pydantic import BaseModel, ConfigDict, Field

from noctule.console.service.feed import as_json
from noctule.recording.manifest import Labels


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class StartRequest(Body):
    labels: Labels = Labels()


class TriggerRequest(StartRequest):
    before_s: float | None = Field(None, gt=0, le=86400)
    after_s: float = Field(0.0, ge=0, le=86400)


class AutomaticRequest(Body):
    on: bool


class MonitorQuery(Body):
    model_config = ConfigDict(extra="ignore")  # the query may also hold the token
    node: str
    channel: int
    heterodyne_hz: float | None = Field(None, gt=0, le=1e6)


class EditRequest(Body):
    rejected: bool = False
    track: int | None = Field(None, ge=0, le=10**9)


Model = TypeVar("Model", bound=BaseModel)


async def body(request: web.Request, model: type[Model]) -> Model:
    return model.model_validate_json(await request.read() or b"{}")


def answer(value: object, status: int = 200) -> web.Response:
    """A JSON response. A string is taken to be encoded already."""
    return web.json_response(text=value if isinstance(value, str) else as_json(value), status=status)
