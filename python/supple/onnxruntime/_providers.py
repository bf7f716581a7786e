"""Execution providers as Supple's devices."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import supple

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"

Options: TypeAlias = Mapping[Any, Any]
Providers: TypeAlias = Sequence[str | tuple[str, Options]]


def get_all_providers() -> list[str]:
    return [CUDA, CPU]


def get_available_providers() -> list[str]:
    """CUDA comes first, and only where it works."""
    return [CUDA, CPU] if len(supple.devices()) > 1 else [CPU]


def get_device() -> str:
    return "GPU" if CUDA in get_available_providers() else "CPU"


def _pairs(providers: Providers, options: Sequence[Options] | None) -> list[tuple[str, Options]]:
    if options is not None and len(options) != len(providers):
        raise ValueError(f"there are {len(providers)} providers, but {len(options)} provider_options")
    given = providers if options is None else zip(providers, options, strict=True)
    pairs: list[tuple[str, Options]] = []
    for provider in given:
        match provider:
            case str(name):
                pairs.append((name, {}))
            case (str(name), Mapping() as settings):
                pairs.append((name, settings))
            case _:
                raise ValueError(f"a provider must be a name with or without a dict, not {provider!r}")
    return pairs


def choose(providers: Providers | None, options: Sequence[Options] | None) -> dict[str, dict[str, str]]:
    """The providers that work here, in order, with their options. The model runs on the first."""
    chosen: dict[str, dict[str, str]] = {}
    for name, settings in [] if providers is None else _pairs(providers, options):
        if name == CPU:
            chosen.setdefault(CPU, {})
        elif name in get_available_providers():
            chosen.setdefault(name, {"device_id": "0"} | {str(k): str(v) for k, v in settings.items()})
        else:
            warnings.warn(f"{name} is not available; Supple has {get_available_providers()}", stacklevel=4)
    chosen.setdefault(CPU, {})
    return chosen


def placement(chosen: dict[str, dict[str, str]]) -> tuple[str, int | None]:
    """The device, and the stream on which the caller makes its inputs."""
    name, settings = next(iter(chosen.items()))
    if name == CPU:
        return "cpu", None
    return f"cuda:{settings['device_id']}", int(settings.get("user_compute_stream", "0"), 0) or None
