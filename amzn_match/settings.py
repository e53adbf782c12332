"""How a group of settings is declared, checked and stored. `config.py` has the groups."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

from amzn_match.errors import UserError


def setting(
    default: Any,
    help: str,  # noqa: A002
    choices: Sequence[str] = (),
    least: float = 0,
    below: float = float("inf"),
    keys: Sequence[str] = (),
) -> Any:
    """A field with its flag's help. A number must lie in [least, below). None means automatic.

    With `keys`, the value is a list of key=value pairs.
    """
    metadata = {"help": help, "choices": choices, "least": least, "below": below, "keys": keys}
    return dataclasses.field(default=default, metadata=metadata)


def name_pairs(entries: Sequence[str]) -> list[tuple[str, str]]:
    """Splits a setting's key=value entries."""
    return [(key.strip(), value.strip()) for key, _, value in (e.partition("=") for e in entries)]


@dataclasses.dataclass(frozen=True)
class Settings:
    heading: ClassVar[str] = ""
    """For the help of a command with many flags."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value, rules = getattr(self, field.name), field.metadata
            if isinstance(value, list):
                object.__setattr__(self, field.name, tuple(value))
            if rules["choices"] and value not in rules["choices"]:
                raise UserError(f"--{field.name} must be one of {', '.join(rules['choices'])}.")
            for key, theirs in name_pairs(value) if rules["keys"] else ():
                if key not in rules["keys"] or not theirs:
                    raise UserError(
                        f"--{field.name} takes pairs such as {rules['keys'][0]}=YOURS, not "
                        f"{key}={theirs}. On the left stands one of {', '.join(rules['keys'])}."
                    )
            if type(value) in (int, float) and not rules["least"] <= value < rules["below"]:
                upper = f" and below {rules['below']:g}" if rules["below"] < float("inf") else ""
                raise UserError(f"--{field.name} must be at least {rules['least']:g}{upper}.")

    @classmethod
    def pick(cls, values: Mapping[str, Any]) -> Self:
        """Takes this class's settings out of flags or a manifest, and defaults the rest."""
        names = {field.name for field in dataclasses.fields(cls)}
        return cls(**{name: value for name, value in values.items() if name in names})


def as_dict(*settings: Settings) -> dict[str, Any]:
    """The settings as a manifest stores them."""
    return {
        name: list(value) if isinstance(value, tuple) else value
        for group in settings
        for name, value in dataclasses.asdict(group).items()
    }
