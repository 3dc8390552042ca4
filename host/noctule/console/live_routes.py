"""The part of the API that needs nodes."""

from aiohttp import web

from noctule.console.bodies import AutomaticRequest, MonitorQuery, StartRequest, TriggerRequest, answer, body
from noctule.console.service.array_view import array_view
from noctule.console.service.live import LiveService
from noctule.console.service.messages import Tuning
from noctule.console.sockets import relay
from noctule.recording.manifest import Labels


def live_routes(service: LiveService) -> web.RouteTableDef:
    routes = web.RouteTableDef()

    @routes.get("/api/array")
    async def array(_request: web.Request) -> web.Response:
        return answer(array_view(service.array))

    @routes.post("/api/start")
    async def start(request: web.Request) -> web.Response:
        return answer(service.start((await body(request, StartRequest)).labels))

    @routes.post("/api/stop")
    async def stop(_request: web.Request) -> web.Response:
        return answer(await service.stop())

    @routes.post("/api/trigger")
    async def trigger(request: web.Request) -> web.Response:
        asked = await body(request, TriggerRequest)
        return answer(await service.trigger(asked.labels, asked.before_s, asked.after_s))

    @routes.put("/api/automatic")
    async def automatic(request: web.Request) -> web.Response:
        service.set_automatic((await body(request, AutomaticRequest)).on)
        return answer(service.status())

    @routes.patch("/api/labels")
    async def labels(request: web.Request) -> web.Response:
        service.relabel(await body(request, Labels))
        return answer(service.status())

    @routes.post("/api/image")
    async def image(_request: web.Request) -> web.Response:
        return answer(await service.supervisor.image())

    @routes.get("/api/monitor")
    async def monitor(request: web.Request) -> web.StreamResponse:
        tuning = Tuning(**MonitorQuery.model_validate(dict(request.query)).model_dump())
        with service.supervisor.monitor(tuning) as feed:
            return await relay(request, feed)

    return routes
