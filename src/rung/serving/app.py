"""The routes."""

import json
from collections.abc import AsyncIterator, Callable
from typing import Any

from fastapi import FastAPI, Request, Response
from pydantic import TypeAdapter
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from rung._core.progress import quietly
from rung._version import __version__
from rung.grading.parts import Parts
from rung.reading.table import Upload
from rung.serving import describing, limits
from rung.serving.grader import Grader
from rung.serving.guard import OPEN_PATHS, Guard
from rung.serving.limits import Refusal
from rung.serving.page_download import download_of
from rung.serving.page_files import PAGE_FILES
from rung.serving.requests import rows_of_files, rows_of_json
from rung.serving.sheets import sheet_of
from rung.serving.waiting import Waiting

_QUICK_BYTES, _QUICK_ROWS = 16_384, 8  # Such a request is done sooner than a thread would start it.
_MOST_FILES = 1000


def _json(content: Any) -> Response:
    return Response(json.dumps(content, allow_nan=False), media_type="application/json")


def _switch(request: Request, name: str) -> bool:
    if (value := request.query_params.get(name, "false").lower()) not in (
        "true",
        "1",
        "false",
        "0",
    ):
        raise Refusal(422, f"Give {name}=true or {name}=false.")
    return value in ("true", "1")


def _side(request: Request) -> int:
    text = request.query_params.get("side", str(limits.PICTURE_SIDE))
    if not (text.isdecimal() and len(text) < 5 and 16 <= int(text) <= limits.LARGEST_PICTURE_SIDE):
        raise Refusal(422, f"Give a side from 16 to {limits.LARGEST_PICTURE_SIDE}.")
    return int(text)


def _answers(request: Request) -> dict[str, str]:
    try:
        return TypeAdapter(dict[str, str]).validate_json(request.query_params.get("answers", "{}"))
    except ValueError:
        raise Refusal(422, "Give answers as a JSON object of texts.") from None


def _page_file(content: bytes, media_type: str) -> Callable[[], Any]:
    async def send() -> Response:
        return Response(content, media_type=media_type)

    return send


async def _uploads(request: Request, body: bytes) -> list[Upload]:
    async def stream() -> AsyncIterator[bytes]:
        yield body

    parser = MultiPartParser(request.headers, stream(), max_files=_MOST_FILES)  # type: ignore[arg-type]
    parser.spool_max_size = limits.BODY_BYTES  # Beyond it, a file would go to the disk.
    try:
        form = await parser.parse()
    except (MultiPartException, ValueError):
        raise Refusal(400, f"The form is damaged, or has over {_MOST_FILES} files.") from None
    found = (each for _, each in form.multi_items() if isinstance(each, UploadFile))
    uploads = [Upload(each.filename or "", await each.read()) for each in found]
    await form.close()
    return uploads


def application(parts: Parts, host: str, token: str | None) -> FastAPI:
    app = FastAPI(
        title="Rung",
        version=__version__,
        docs_url=None,  # These two load scripts from the internet.
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.add_middleware(Guard, host=host, token=token)
    about, grader, waiting = describing.description(parts), Grader(parts), Waiting()
    about["download_columns"] = grader.page.columns
    app.state.waiting = waiting
    schema = parts.schema

    def require_this_model(request: Request) -> None:
        if request.query_params.get("model", about["fingerprint"]) != about["fingerprint"]:
            raise Refusal(409, "The server now has another model. Ask for /model again.")

    @app.get("/health", summary="Whether the server is up")
    async def health() -> Response:
        return _json({"status": "ok"})

    @app.get("/model", summary="The model's levels, columns and limits")
    async def model() -> Response:
        return _json(about)

    @app.post("/predict", summary="Grade rows", openapi_extra=describing.predict_operation(about))
    async def predict(request: Request) -> Response:
        explain, heatmaps = (_switch(request, name) for name in ("explain", "heatmaps"))
        for_page = _switch(request, "page")
        side = _side(request) if heatmaps else None
        async with waiting.body_of(request) as body:
            require_this_model(request)
            is_form = request.headers.get("content-type", "").startswith("multipart/")
            uploads = await _uploads(request, body) if is_form else None
            if (
                not (is_form or explain or for_page)
                and grader.plain.table
                and len(body) <= _QUICK_BYTES
            ):
                rows = rows_of_json(schema, body)
                if len(rows) <= _QUICK_ROWS and (quick := grader.quick_answer(rows)):
                    return _json(quick)

            def work() -> Response:
                rows, notes = (
                    (rows_of_json(schema, body), [])
                    if uploads is None
                    else rows_of_files(schema, uploads)
                )
                if side and side > limits.PICTURE_SIDE:
                    limits.require_few(len(rows), 1)
                return _json(grader.answer(rows, notes, explain, side, for_page))

            return await waiting.in_turn(request, work)

    @app.post("/read", include_in_schema=False)  # It is the page's own, and may change with it.
    async def read(request: Request) -> Response:
        async with waiting.body_of(request) as body:
            require_this_model(request)
            is_form = request.headers.get("content-type", "").startswith("multipart/")
            if not is_form or len(uploads := await _uploads(request, body)) != 1:
                raise Refusal(422, "Upload one file, as multipart/form-data.")

            def work() -> Response:
                with quietly():
                    return _json(
                        sheet_of(parts, grader.page.columns, uploads[0], _answers(request))
                    )

            return await waiting.in_turn(request, work)

    @app.post("/write", include_in_schema=False)  # So is this.
    async def write(request: Request) -> Response:
        async with waiting.body_of(request) as body:
            return await waiting.in_turn(request, lambda: download_of(body))

    for path, file in PAGE_FILES.items():
        app.get(path, include_in_schema=False)(_page_file(*file))
    if token:
        _describe_token(app.openapi())
    return app


def _describe_token(openapi: dict[str, Any]) -> None:
    schemes = {"token": {"type": "http", "scheme": "bearer"}}
    openapi.setdefault("components", {})["securitySchemes"] = schemes
    for path, operations in openapi["paths"].items():
        for operation in operations.values():
            operation["security"] = [] if path in OPEN_PATHS else [{"token": []}]
