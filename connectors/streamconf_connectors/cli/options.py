"""Flags made from groups of settings, so that each setting is declared once."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any, TypeAlias

import msgspec
import typer

from streamconf.monitor import LOSSES, METHODS, SIDES, MonitorSettings
from streamconf.settings import PAIRED_SETTINGS, read_pairs

Command: TypeAlias = Callable[..., None]
Flags: TypeAlias = Mapping[str, tuple[Any, str]]
"""The type and the help of each setting that has a flag."""

_SINGULARS = {"models": "--model", "features": "--feature"}  # each use gives one
_MONITOR_FLAGS: Flags = {
    "confidence_level": (list[float], "Share of labels to cover. Repeat it for nested intervals."),
    "method": (str, f"One of {', '.join(METHODS)}."),
    "window": (int, "How many recent labels of a key to calibrate on."),
    "side": (str, f"Which bounds to give: {', '.join(SIDES)}."),
    "minimum": (float, "A value that the target cannot go below."),
    "maximum": (float, "A value that the target cannot go above."),
    "integer": (bool, "The target is a whole number, such as a count, and so are the bounds."),
    "aci_step": (float, "How far each label moves the level of the aci method."),
    "max_wait": (
        str,
        "How long a prediction or a label waits, in event time.  [default: no limit]",
    ),
    "max_waiting": (int, "Cap on waiting predictions. Past it, a uniform sample of them waits."),
    "max_keys": (int, "Cap on keys with a calibration of their own."),
    "tolerance": (float, "Shortfall in coverage that alerts tolerate.  [default: 0.04 at 90%]"),
    "false_alarm_rate": (float, "Most false coverage alerts per label, for independent misses."),
    "label_deadline": (str, "Alert when no label has come for this long.  [default: --max-wait]"),
    "loss": (str, f"What models are compared by: {', '.join(LOSSES)}."),
    "quantile": (float, "The quantile that the pinball loss is for."),
    "model_window": (int, "How many recent labels to compare models on."),
    "model_alpha": (float, "The chance that a test leaves out the best model."),
    "complexity": (list[str], "NAME=NUMBER. The simplest member takes over. Repeatable."),
    "pin": (str, "Serve this model, whatever the evidence."),
    "per_key_models": (bool, "Also give each key its own set and champion."),
}


def with_flags(group: type[msgspec.Struct], flags: Flags) -> Callable[[Command], Command]:
    """Add flags to a command. It gets those that were given in the dict `settings`."""
    defaults = {field.name: field.default for field in msgspec.structs.fields(group)}

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(settings: dict[str, Any] | None = None, **arguments: Any) -> None:
            values = {name: arguments.pop(name) for name in flags}
            given = {name: value for name, value in values.items() if value is not None}
            for name in PAIRED_SETTINGS & given.keys():
                given[name] = read_pairs(name, given[name])
            command(settings=(settings or {}) | given, **arguments)

        added = [_parameter(name, *flag, defaults.get(name)) for name, flag in flags.items()]
        return with_parameters(run, [*parameters_but(command, "settings"), *added])

    return decorate


def parameters_but(command: Command, *names: str) -> list[inspect.Parameter]:
    return [
        each for name, each in inspect.signature(command).parameters.items() if name not in names
    ]


def with_parameters(command: Command, parameters: list[inspect.Parameter]) -> Command:
    """Typer makes a command's options from its signature."""
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in parameters}
    return command


def _parameter(name: str, kind: Any, text: str, default: object) -> inspect.Parameter:
    if isinstance(default, tuple):
        default = ", ".join(default) or None
    has_default = default not in (None, msgspec.NODEFAULT)
    spelling = [_SINGULARS[name]] if name in _SINGULARS else []
    option = typer.Option(*spelling, help=f"{text}  [default: {default}]" if has_default else text)
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[kind | None, option],
    )


with_monitor_flags = with_flags(MonitorSettings, _MONITOR_FLAGS)
