"""Groups of settings that plug-ins add to a benchmark, such as `choice` and `scoring.bertscore`."""

from collections.abc import Callable
from typing import Any, ClassVar, Self, TypeVar, cast

from pydantic import ConfigDict, ValidationError, ValidationInfo, model_validator

from idiomgrid.plugins import Registry
from idiomgrid.spec.base import Settings

S = TypeVar("S", bound=Settings)

SECTIONS = Registry[type[Settings]]("section of settings")
"""By dotted name. A dot puts a section inside a part of the benchmark that takes any, as `scoring` does."""


def section(name: str) -> Callable[[type[S]], type[S]]:
    """Registers the decorated subclass of Settings as what a benchmark may write under this name."""

    def register(settings_type: type[S]) -> type[S]:
        SECTIONS.add(name, settings_type)
        return settings_type

    return register


class WithSections(Settings):
    """Takes the registered sections beside its own fields."""

    model_config = ConfigDict(extra="allow")
    place: ClassVar[str] = ""
    """Its own name in a benchmark."""

    @classmethod
    def sections(cls) -> dict[str, type[Settings]]:
        named = ((*name.rpartition("."), settings_type) for name, settings_type in sorted(SECTIONS.items()))
        return {name: settings_type for place, _, name, settings_type in named if place == cls.place}

    def section(self, settings_type: type[S]) -> S:
        """As it was written, or else its defaults."""
        written = (self.model_extra or {}).values()
        return next((one for one in written if type(one) is settings_type), None) or settings_type()

    @model_validator(mode="wrap")
    @classmethod
    def _validate_sections(cls, value: Any, validate: Callable[[Any], Self], info: ValidationInfo) -> Self:
        """The mistakes in all sections and fields are reported together."""
        if not isinstance(value, dict):
            return validate(value)
        checked = {name: entry for name, entry in value.items() if name in cls.model_fields}
        errors: list[Any] = []
        for name in [name for name in value if name not in checked]:
            known = cls.sections()
            if name not in known:
                errors.append({"type": "extra_forbidden", "loc": (str(name),), "input": value[name]})
            elif value[name] is not None:
                try:
                    checked[name] = known[name].model_validate(value[name], context=info.context)
                except ValidationError as error:
                    errors += [entry | {"loc": (name, *entry["loc"])} for entry in error.errors()]
        try:
            settings = validate(checked)
        except ValidationError as error:
            errors = [*error.errors(), *errors]
        if errors:
            raise ValidationError.from_exception_data(cls.__name__, errors)
        return settings


def with_default(settings: S, dotted: str, value: Any) -> S:
    """The settings with a value under a dotted name, unless that has one. The name may begin with a section's."""
    name, _, rest = dotted.partition(".")
    current = getattr(settings, name, None)
    if not rest:
        return settings if current is not None else settings.model_copy(update={name: value})
    if current is None and isinstance(settings, WithSections):
        current = settings.sections()[name]()
    return settings.model_copy(update={name: with_default(cast(Settings, current), rest, value)})
