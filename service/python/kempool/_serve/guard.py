"""Authorisation of pages, and the form of HTTP errors. The decisions are Rust's, as gRPC's are."""

from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from kempool import _native
from kempool._serve.bridge import EXCHANGE


def exchange(request: Request) -> _native.Exchange:
    found: _native.Exchange = request.scope[EXCHANGE]
    return found


def page(right: str) -> Any:
    """A route's dependency: its caller must have this right."""

    async def check(request: Request) -> None:
        exchange(request).check(right)

    return Depends(check)


def report_errors(app: FastAPI) -> None:
    @app.exception_handler(_native.HttpError)
    async def refused(_: Request, failure: _native.HttpError) -> Response:
        status, headers, body = failure.args
        return Response(body, status, dict(headers))

    @app.exception_handler(HTTPException)
    async def unrouted(_: Request, failure: HTTPException) -> Response:
        code = "NOT_FOUND" if failure.status_code == 404 else "UNIMPLEMENTED"
        message = f"{failure.detail}; /docs lists the calls"
        error = {"code": code, "reason": "", "message": message, "metadata": {}}
        return JSONResponse({"error": error}, failure.status_code, failure.headers)
