"""One replica of a deployment: the routes of the Open Inference protocol around a model."""

import asyncio
import re
import zlib

from ray import serve
from starlette.exceptions import HTTPException
from starlette.requests import Request as HttpRequest
from starlette.responses import JSONResponse, Response

import supple
from supple._pickling import Source
from supple.ray import _protocol
from supple.ray._batching import Arrays, Batcher, Batching, Request

VERSION = "1"

_MODEL_ROUTE = re.compile(r"/v2/models/([^/]+)(?:/versions/([^/]+))?(/ready|/infer|)")
_STATUSES: dict[type[supple.Error], int] = {supple.DeadlineError: 408, supple.DeviceError: 500}


class Server:
    def __init__(
        self, source: Source, name: str, batching: Batching | None, max_bytes: int, timeout: float | None
    ) -> None:
        model = source.load()
        self._name = name
        self._max_bytes = max_bytes
        self._batcher = Batcher(model, batching, timeout)
        self._metadata = {
            "name": name,
            "versions": [VERSION],
            "platform": "onnx_onnxv1",
            "inputs": list(filter(None, map(_protocol.describe, model.inputs))),
            "outputs": list(filter(None, map(_protocol.describe, model.outputs))),
        }
        self._outputs = tuple(info.name for info in model.outputs)
        # Twice the rows of one run, so that there are lengths to choose from.
        self._run.set_max_batch_size(2 * batching.max_rows if batching else 1)

    async def __call__(self, http: HttpRequest) -> Response:
        try:
            return await self._route(http)
        except HTTPException as refusal:
            return JSONResponse({"error": refusal.detail}, refusal.status_code, refusal.headers)
        except supple.Error as error:
            return JSONResponse({"error": str(error)}, _STATUSES.get(type(error), 400))

    # It never waits for company: requests gather while the batch before them runs.
    @serve.batch(batch_wait_timeout_s=0)  # type: ignore[untyped-decorator]
    async def _run(self, requests: list[Request]) -> list[Arrays | supple.Error]:
        return await asyncio.to_thread(self._batcher.run, requests)

    async def _route(self, http: HttpRequest) -> Response:
        path = http.scope["path"].removeprefix(http.scope["root_path"]).rstrip("/")
        answer: object
        if match := _MODEL_ROUTE.fullmatch(path):
            name, version, action = match.groups()
            if name != self._name or version not in (None, VERSION):
                raise HTTPException(404, f'the only model here is "{self._name}", version {VERSION}')
            if action == "/infer":
                _require_method(http, "POST")
                return await self._infer(http)
            answer = {"name": name, "ready": True} if action else self._metadata
        elif path == "/v2":
            answer = {"name": "supple", "version": supple.__version__, "extensions": ["binary_tensor_data"]}
        elif path in ("/v2/health/live", "/v2/health/ready"):  # Serve routes here once the model is loaded.
            answer = {path.rpartition("/")[2]: True}
        else:
            raise HTTPException(404, f"there is nothing at {path or '/'}; see /v2/models/{self._name}")
        _require_method(http, "GET")
        return JSONResponse(answer)

    async def _infer(self, http: HttpRequest) -> Response:
        body = await self._read(http)
        inference = _protocol.decode(body, http.headers.get(_protocol.LENGTH_HEADER), self._outputs)
        answer = await self._run(inference.request)
        if isinstance(answer, supple.Error):
            raise answer
        head = {"model_name": self._name, "model_version": VERSION}
        content, json_length = _protocol.encode(head, inference, answer)
        if json_length is None:
            return Response(content, media_type="application/json")
        return Response(content, 200, {_protocol.LENGTH_HEADER: str(json_length)}, "application/octet-stream")

    async def _read(self, http: HttpRequest) -> bytes:
        too_large = HTTPException(413, f"the request is larger than the limit of {self._max_bytes} bytes")
        received = bytearray()
        async for chunk in http.stream():
            received += chunk
            if len(received) > self._max_bytes:
                raise too_large
        encoding = http.headers.get("Content-Encoding", "identity").lower()
        if encoding == "identity":
            return bytes(received)
        if encoding not in ("gzip", "deflate"):
            raise HTTPException(415, f"the Content-Encoding must be gzip or deflate, not {encoding}")
        inflater = zlib.decompressobj(32 + zlib.MAX_WBITS)  # Takes either's header.
        try:
            body = inflater.decompress(received, self._max_bytes + 1)
        except zlib.error as error:
            raise HTTPException(400, f"the body is not {encoding}: {error}") from error
        if len(body) > self._max_bytes:
            raise too_large
        if not inflater.eof:
            raise HTTPException(400, f"the body's {encoding} stream is cut short")
        return body


def _require_method(http: HttpRequest, method: str) -> None:
    if http.method != method:
        raise HTTPException(405, f"this path takes {method}, not {http.method}", {"Allow": method})
