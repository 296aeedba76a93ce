"""The HTTP interface of `EditorService`. A request names an image by its index, never by a path."""

import json
import logging
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.memory import OUT_OF_MEMORY, is_out_of_memory
from pgdg_inpaint.editor.document import Document
from pgdg_inpaint.editor.parameters import Parameters
from pgdg_inpaint.editor.service import EDIT_ACTIONS, EditorService
from pgdg_inpaint.editor.static_routes import create_static_routes
from pgdg_inpaint.editor.workspace import get_safe_suffix
from pgdg_inpaint.image_io import limits

_MAX_JSON_BYTES = 2**20


def create_app(service: EditorService) -> Starlette:
    workspace = service.workspace
    operations: dict[str, Callable[[Document, Parameters], Any]] = {
        "load-model": service.load_model,
        "prepare-selection": service.prepare_selection,
        "select-point": service.select_by_click,
        "select-text": service.select_by_text,
        "cancel": service.cancel_selection,
        "commands": service.describe_commands,
        "save-image": service.save_image,
        "save-mask": service.save_mask,
        "export-image": lambda document, _: _create_download(*service.export_image(document)),
        "export-mask": lambda document, _: _create_download(*service.export_mask(document)),
    }

    def find_document(request: Request) -> Document:
        if (index := request.path_params["index"]) >= len(workspace.documents):
            raise HTTPException(404, f"There is no image with index {index}.")
        return workspace.documents[index]

    async def get_workspace(_: Request) -> Response:
        return await _run_operation(service.describe_workspace)

    async def get_progress(_: Request) -> Response:
        return _create_json_response(service.describe_progress())

    async def get_document(request: Request) -> Response:
        return await _run_operation(service.describe_document, find_document(request))

    async def get_thumbnail(request: Request) -> Response:
        return await _run_operation(workspace.render_thumbnail, find_document(request))

    async def get_tile(request: Request) -> Response:
        parameters = Parameters(request.query_params)
        return await _run_operation(service.render_tile, find_document(request), parameters)

    async def post_action(request: Request) -> Response:
        document, name = find_document(request), request.path_params["action"]
        parameters = await _read_parameters(request)
        if name in EDIT_ACTIONS:
            return await _run_operation(service.run_action, document, name, parameters)
        if name not in operations:
            raise HTTPException(404, f"There is no action {name!r}.")
        return await _run_operation(operations[name], document, parameters)

    async def post_image(request: Request) -> Response:
        async with receive_upload(request) as (name, path):
            return await _run_operation(lambda: service.describe_document(workspace.add_upload(name, path)))

    async def post_mask(request: Request) -> Response:
        document = find_document(request)
        async with receive_upload(request) as (name, path):
            return await _run_operation(service.load_mask, document, name, path)

    @asynccontextmanager
    async def receive_upload(request: Request) -> AsyncIterator[tuple[str, Path]]:
        """Yield the file's name and its path in the spool. It is deleted unless a document uses it."""
        name = re.split(r"[/\\]", request.query_params.get("name", "").replace("\0", ""))[-1][-255:]
        name = name if name.strip(".") else "image"
        path = workspace.spool.create_path(get_safe_suffix(name))
        message = f"{name} exceeds the file size limit of {limits.MAX_BYTES / 1e9} GB."
        try:
            with path.open("wb") as file:
                async for chunk in _iter_body(request, limits.MAX_BYTES, message):
                    file.write(chunk)
            yield name, path
        finally:
            if all(document.source_copy != path for document in workspace.documents):
                path.unlink(missing_ok=True)

    routes = [
        Route("/api/workspace", get_workspace),
        Route("/api/progress", get_progress),
        Route("/api/documents", post_image, methods=["POST"]),
        Route("/api/documents/{index:int}", get_document),
        Route("/api/documents/{index:int}/thumbnail", get_thumbnail),
        Route("/api/documents/{index:int}/tile", get_tile),
        Route("/api/documents/{index:int}/load-mask", post_mask, methods=["POST"]),
        Route("/api/documents/{index:int}/{action}", post_action, methods=["POST"]),
        *create_static_routes(),
    ]
    error_types = (HTTPException, ClientDisconnect, OSError)
    return Starlette(
        routes=routes,
        exception_handlers=dict.fromkeys(error_types, lambda _, error: _create_error_response(error)),
    )


async def _iter_body(request: Request, max_bytes: int, message: str) -> AsyncIterator[bytes]:
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise HTTPException(413, message)
    byte_count = 0
    async for chunk in request.stream():
        if (byte_count := byte_count + len(chunk)) > max_bytes:
            raise HTTPException(413, message)
        yield chunk


async def _read_parameters(request: Request) -> Parameters:
    message = f"The request body exceeds {_MAX_JSON_BYTES} bytes."
    body = b"".join([chunk async for chunk in _iter_body(request, _MAX_JSON_BYTES, message)])
    try:
        values = json.loads(body or b"{}")
    except (ValueError, RecursionError):
        values = None
    if not isinstance(values, dict):
        raise HTTPException(400, "Expected the request body to be a JSON object.")
    return Parameters(values)


async def _run_operation(operation: Callable[..., Any], *arguments: Any) -> Response:
    """Call `operation` in a thread. It returns a response, a PNG file or a JSON value."""
    try:
        result = await run_in_threadpool(operation, *arguments)
    except Exception as error:
        return _create_error_response(error)
    if isinstance(result, bytes):
        return Response(result, 200 if result else 204, media_type="image/png")
    return result if isinstance(result, Response) else _create_json_response(result)


def _create_json_response(value: object, status_code: int = 200) -> Response:
    # Unlike JSONResponse, ASCII escapes can represent a file name that is not valid UTF-8.
    return Response(json.dumps(value), status_code, media_type="application/json")


def _create_download(data: bytes, description: object) -> Response:
    headers = {"X-File-Description": json.dumps(description)}
    return Response(data, headers=headers, media_type="application/octet-stream")


def _create_error_response(error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status_code, message = error.status_code, error.detail
    elif is_out_of_memory(error):
        status_code, message = 500, OUT_OF_MEMORY
    elif isinstance(error, InpaintError | ClientDisconnect):
        status_code, message = 400, str(error)
    elif isinstance(error, OSError) and error.strerror:
        status_code, message = 500, f"{error.filename or 'File access failed'}: {error.strerror}."
    else:
        logging.getLogger(__name__).error("A request failed.", exc_info=error)
        status_code, message = 500, f"Unexpected {type(error).__name__}: {error}"
    return _create_json_response({"error": message}, status_code)
