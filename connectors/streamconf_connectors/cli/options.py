"""The flags that set up a `Monitor`, declared once for every command that runs one."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import msgspec
import typer

from streamconf.intervals.settings import METHODS, SIDES
from streamconf.monitor.settings import MonitorSettings

_FLAGS: dict[str, tuple[Any, str]] = {
    "confidence_level": (list[float], "Share of labels to cover. Repeat it for nested intervals."),
    "method": (str, f"One of {', '.join(METHODS)}."),
    "window": (int, "How many recent labels of a key to calibrate on."),
    "side": (str, f"Which bounds to give: {', '.join(SIDES)}."),
    "minimum": (float, "A value that the target cannot go below."),
    "maximum": (float, "A value that the target cannot go above."),
    "aci_step": (float, "How far each label moves the level, for the method aci."),
    "max_wait": (str, "How long, in event time, a prediction or a label waits for the other."),
    "max_waiting": (int, "Cap on waiting predictions, and on early labels."),
    "max_keys": (int, "Cap on keys with a calibration of their own."),
}


def with_monitor_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags to a command. It gets those that were given as the dict `monitor_flags`."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        flags = {name: arguments.pop(name) for name in _FLAGS}
        given = {name: value for name, value in flags.items() if value is not None}
        command(monitor_flags=given, **arguments)

    own = inspect.signature(command).parameters.values()
    parameters = [each for each in own if each.name != "monitor_flags"]
    parameters += [_parameter(name) for name in _FLAGS]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


def _parameter(name: str) -> inspect.Parameter:
    kind, text = _FLAGS[name]
    default = msgspec.structs.asdict(MonitorSettings())[name]
    option = typer.Option(help=text if default is None else f"{text}  [default: {default}]")
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[kind | None, option],
    )
