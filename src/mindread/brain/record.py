"""Records of options, from which a function's signature, its docstring and a command's flags all follow.

The command's help reads these, so nothing heavy may be imported here.
"""

import inspect
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps
from typing import Any, ClassVar, ForwardRef, Generic, ParamSpec, TypeVar, dataclass_transform, get_args, get_origin

Given = TypeVar("Given")
Held = TypeVar("Held")
P = ParamSpec("P")
R = TypeVar("R")
AnyRecord = TypeVar("AnyRecord", bound="Record")


@dataclass
class Option(Generic[Given, Held]):
    """A field of a record. It is set to a `Given`, as users write it, and read as the `Held` that `tidy` makes of that.

    `metavar`, `flag` and `least` are for the command line: the value's name, its type, and its lower limit.
    `in_python` ends the help where only Python can give such a value.
    """

    metavar: str
    help: str
    tidy: Callable[[Any], Any] = lambda value: value
    default: Any = inspect.Parameter.empty
    flag: Any = str
    least: int | None = None
    in_python: str = ""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, record: object, owner: type) -> Held:
        if record is not None:
            return vars(record)[self.name]
        if self.default is inspect.Parameter.empty:
            raise AttributeError(self.name)  # which tells `dataclass` that there is no default
        return self.default

    def __set__(self, record: object, value: Given) -> None:
        vars(record)[self.name] = self.tidy(value)


@dataclass_transform(field_specifiers=(Option,))
class Record:
    """A subclass is a dataclass of `Option` fields."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        dataclass(cls, eq=False, repr=False)

    @classmethod
    def options(cls) -> dict[str, Option]:
        """By name: the class's own, and then those that it inherits."""
        return {name: field for owner in cls.__mro__ for name, field in vars(owner).items() if type(field) is Option}

    @classmethod
    def parameters(cls) -> list[inspect.Parameter]:
        """The constructor's, in that order, each with the type that users may give."""
        parameters = inspect.signature(cls).parameters
        names = [*(field.name for field in fields(cls) if not field.kw_only), *cls.options()]
        return [parameters[name].replace(annotation=_given(parameters[name])) for name in dict.fromkeys(names)]


def _given(parameter: inspect.Parameter) -> Any:
    annotation = parameter.annotation
    given = get_args(annotation)[0] if get_origin(annotation) is Option else annotation
    return given.__forward_arg__ if isinstance(given, ForwardRef) else given


def taking(record: Callable[P, AnyRecord]) -> Callable[[Callable[[AnyRecord], R]], Callable[P, R]]:
    """Turn a function of one record into a function of that record's fields, and list them in its docstring."""
    assert isinstance(record, type)
    assert issubclass(record, Record)

    def decorate(function: Callable[[Any], R]) -> Callable[P, R]:
        signature = inspect.signature(function).replace(parameters=record.parameters())

        @wraps(function)
        def call(*arguments: P.args, **options: P.kwargs) -> R:
            try:
                signature.bind(*arguments, **options)
            except TypeError as error:
                raise TypeError(f"{function.__name__}() {error}") from None
            return function(record(*arguments, **options))

        lines = (f"{name}: {option.help} {option.in_python}" for name, option in record.options().items())
        listing = "\n".join(textwrap.fill(line.strip(), 110, subsequent_indent="    ") for line in lines)
        call.__doc__ = f"{inspect.getdoc(function)}\n{listing}"
        call.__annotations__ = {name: parameter.annotation for name, parameter in signature.parameters.items()}
        call.__annotations__["return"] = signature.return_annotation
        vars(call)["__signature__"] = signature
        return call

    return decorate
