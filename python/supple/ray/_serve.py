"""A model as an application of Ray Serve."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import supple
from supple._pickling import Source
from supple.ray._batching import Batching
from supple.ray._resources import resources_for

if TYPE_CHECKING:
    from ray.serve import Application


def deployment(
    model: Any,
    *,
    name: str = "model",
    batching: Batching | None = None,
    replicas: int = 1,
    max_request_bytes: int = 64 << 20,
    timeout: float | None = 60,
    resources: Mapping[str, Any] | None = None,
    **options: Any,
) -> "Application":
    """An application that speaks the Open Inference protocol at /v2/models/`name`.

    `model` is a path, bytes or a `supple.Model`, and `options` are those of `supple.load`. `timeout` bounds
    each run, in seconds. `resources` are Ray's options for each replica.
    """
    import ray.serve

    from supple.ray._server import Server

    if not name or "/" in name:
        raise supple.InputError(f"a model's name must be one part of a URL's path, not {name!r}")
    source = Source.of(model, **options)
    configured = ray.serve.deployment(
        Server,
        name=name,
        num_replicas=replicas,
        max_ongoing_requests=max(16, 4 * batching.max_rows if batching else 0),
        ray_actor_options=resources_for(source, resources),
    )
    return configured.bind(source, name, batching, max_request_bytes, timeout)


def serve(model: Any, *, host: str = "127.0.0.1", port: int = 8000, **options: Any) -> None:
    """Starts Ray Serve, if it is not running, and returns once `deployment(model, **options)` answers."""
    import ray.serve

    application = deployment(model, **options)
    ray.serve.start(http_options={"host": host, "port": port})
    ray.serve.run(application)
