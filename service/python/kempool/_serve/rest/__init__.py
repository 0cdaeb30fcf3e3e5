"""REST's documents, made from the API's descriptors. Rust answers the calls themselves.

This package's modules load protobuf, so they are imported only when the first request needs them.
"""

import importlib.resources

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse, JSONResponse

from kempool._serve import guard


def router() -> APIRouter:
    routes = APIRouter()
    described = [guard.page("describe")]

    @routes.get("/openapi.json", dependencies=described)
    def openapi() -> Response:
        from kempool._serve.rest import openapi

        return JSONResponse(openapi.document())

    @routes.get("/docs", dependencies=described)
    def docs() -> Response:
        from kempool._serve.rest import openapi, page

        return HTMLResponse(page.render(openapi.document()))

    @routes.get("/docs.css", dependencies=described)
    def style() -> Response:
        return _asset("docs.css", "text/css")

    @routes.get("/docs.js", dependencies=described)
    def script() -> Response:
        return _asset("docs.js", "text/javascript")

    return routes


def _asset(name: str, media_type: str) -> Response:
    content = importlib.resources.files(__name__).joinpath(name).read_bytes()
    return Response(content, media_type=media_type)
