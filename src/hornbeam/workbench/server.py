"""The workbench's HTTP server. It holds user data, so it accepts requests only from the page that it served."""

import secrets
import socket

from hornbeam.draw.page import render_page
from hornbeam.utils.extras import require_extra
from hornbeam.workbench.session import Session

with require_extra("workbench"):
    import uvicorn
    from starlette.applications import Starlette
    from starlette.middleware import Middleware
    from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
    from starlette.requests import Request
    from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
    from starlette.routing import Route

_HOST = "127.0.0.1"
_MAX_REQUEST_BYTES = 4_000_000
_HEADERS = {"Cache-Control": "no-store", "Referrer-Policy": "same-origin", "X-Frame-Options": "DENY"}


class Server:
    """A server that binds its socket on construction, so that `address` is known before `serve_session`."""

    def __init__(self, port: int) -> None:
        self.socket = socket.create_server((_HOST, port))
        self.port = self.socket.getsockname()[1]
        self.token = secrets.token_urlsafe(32)
        self.address = f"http://{_HOST}:{self.port}/?token={self.token}"

    def _is_trusted(self, request: Request) -> bool:
        host = request.headers.get("host")
        return (
            host in (f"{_HOST}:{self.port}", f"localhost:{self.port}")
            and request.headers.get("origin") in (None, f"http://{host}")
            and secrets.compare_digest(request.query_params.get("token", "").encode(), self.token.encode())
        )

    async def _validate_request(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        if not self._is_trusted(request):
            return PlainTextResponse("Open the whole address that hornbeam edit printed.", 403)
        if "transfer-encoding" in request.headers or int(request.headers.get("content-length", 0)) > _MAX_REQUEST_BYTES:
            return PlainTextResponse(f"A request must state its length, of up to {_MAX_REQUEST_BYTES:,} bytes.", 413)
        response = await call_next(request)
        response.headers.update(_HEADERS)
        return response

    def serve_session(self, session: Session) -> None:
        """Serve `session` until Ctrl-C. Requests are handled serially, so edits cannot interleave."""

        async def serve_page(_: Request) -> Response:
            state = session.get_state()
            return HTMLResponse(
                render_page(state["tree"]["title"], "served.js", state, allow_same_origin_requests=True)
            )

        async def handle_request(request: Request) -> Response:
            try:
                message = dict(await request.json())
            except ValueError, TypeError, RecursionError:
                return PlainTextResponse("A request must be a JSON object.", 400)
            return JSONResponse(session.handle_request(message))

        routes = [Route("/", serve_page), Route("/ask", handle_request, methods=["POST"])]
        app = Starlette(routes=routes, middleware=[Middleware(BaseHTTPMiddleware, dispatch=self._validate_request)])
        uvicorn.Server(uvicorn.Config(app, log_level="warning", lifespan="off", ws="none")).run([self.socket])
