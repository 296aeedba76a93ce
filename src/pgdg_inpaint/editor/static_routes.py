"""The page's files. They are served from memory, because a thread for each read delays the start."""

from functools import partial
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

_STATIC_DIRECTORY = Path(__file__).parent / "static"
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def create_static_routes() -> list[Route]:
    paths = sorted(path for path in _STATIC_DIRECTORY.iterdir() if path.suffix in _MEDIA_TYPES)
    # Without preloading, the browser requests each level of imports after the previous one.
    links = ", ".join(f"<{path.name}>; rel=modulepreload" for path in paths if path.suffix == ".js")
    links += ", <api/workspace>; rel=preload; as=fetch; crossorigin"
    index_path = _STATIC_DIRECTORY / "index.html"
    return [
        Route("/", partial(_send_file, index_path.read_bytes(), "text/html", {"Link": links})),
        *(
            Route(f"/{path.name}", partial(_send_file, path.read_bytes(), _MEDIA_TYPES[path.suffix], {}))
            for path in paths
        ),
    ]


async def _send_file(content: bytes, media_type: str, headers: dict[str, str], _: Request) -> Response:
    return Response(content, headers=headers, media_type=media_type)
