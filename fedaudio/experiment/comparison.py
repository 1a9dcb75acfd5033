"""How experiments differ, in dotted keys."""

from collections.abc import Mapping, Sequence
from typing import Any

from fedaudio.experiment.draft import flattened

# Keys that say where data or code lies, or how a run is shown.
_INCIDENTAL = ("plugins.", "dataset.root.", "model.import_from.", "targets.", "trackers.")


def decisive(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Dotted keys and values, less those that cannot change a result."""
    return {key: value for key, value in flattened(settings).items() if not f"{key}.".startswith(_INCIDENTAL)}


def varying_keys(settings: Sequence[Mapping[str, Any]]) -> list[str]:
    """The keys whose values are not all alike. The type counts: 1 is one client, and 1.0 is all."""
    keys = dict.fromkeys(key for each in settings for key in each)
    return [key for key in keys if len({repr(each.get(key)) for each in settings}) > 1]


def show(value: Any) -> str:
    """10.0 as 10, but 1.0 as it is: as a cohort, it means all clients."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value).removesuffix(".0") if isinstance(value, float) and value != 1 else str(value)


def differences(settings: Mapping[str, Any], reference: Mapping[str, Any]) -> list[str]:
    """KEY=VALUE wherever the settings depart from the reference. Another plugin counts once, by name."""
    own = decisive(settings)
    keys = varying_keys([own, decisive(reference)])
    swapped = tuple(key.removesuffix("name") for key in keys if key.endswith(".name"))
    return [
        f"{key}={show(own[key])}" if key in own else f"no {key}"
        for key in keys
        if key.endswith(".name") or not key.startswith(swapped)
    ]
