"""What the shared options mean: the columns, the settings and the table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from riskcert.core.errors import InputError
from riskcert.data.columns import Columns
from riskcert.gating.requirements import Requirement
from riskcert.gating.settings import Settings
from riskcert.io.release import Origin

if TYPE_CHECKING:
    from riskcert.io.tables import FileTable


@dataclass(frozen=True)
class HoldoutOptions:
    """A command's files, and the `options` that it took from `options.COLUMNS` and `SETTINGS`."""

    files: Sequence[str]
    options: Mapping[str, Any]

    @cached_property
    def columns(self) -> Columns:
        """A column that a requirement is "for each" of is a slice, even without --slice."""
        options = self.options
        if (target := options.get("y")) in (options["incumbent"], *options["candidates"]):
            raise InputError(
                f"{target!r} is the target, so it cannot also be a model's predictions."
            )
        slices = {name.lower(): name for name in options.get("slices") or ()}
        for requirement in map(Requirement.parse, options.get("require") or ()):
            if requirement.column:
                slices.setdefault(requirement.column.lower(), requirement.column)
        return Columns(
            target=target,
            incumbent=options["incumbent"],
            candidates={name: name for name in options["candidates"]},
            group=options.get("groups"),
            slices={name: name for name in slices.values()},
            weight=options.get("sample_weight"),
            per=options.get("per"),
            strata=options.get("strata"),
        )

    @cached_property
    def settings(self) -> Settings:
        given = {f.name: self.options[f.name] for f in fields(Settings) if f.name in self.options}
        if given.get("classes") is not None:
            given["classes"] = given["classes"].split(",")
        given["threshold"] = self._threshold()
        return Settings(**given)

    @property
    def id_column(self) -> str | None:
        """Repeated ids form one key."""
        return "+".join(self.options.get("ids") or ()) or None

    @property
    def source(self) -> str:
        """The files, as a report names them."""
        return ", ".join(Path(file).name for file in self.files)

    def open(self, progress: Any) -> "FileTable":
        from riskcert.io.tables import open_table

        columns = self.columns
        return open_table(
            self.files,
            columns.names,
            id_column=self.id_column,
            group=columns.group,
            progress=progress,
        )

    def origin(self, fingerprint: str | None = None) -> Origin:
        columns = self.columns
        return Origin(
            incumbent=columns.incumbent,
            weight=columns.weight,
            columns=columns.names,
            fingerprint=fingerprint,
        )

    def _threshold(self) -> float | dict[str, float] | None:
        """A threshold without a name is for every model that has none of its own."""
        given: dict[str, float] = {}
        for text in self.options.get("threshold") or ():
            name, _, number = text.rpartition("=")
            if name == "incumbent" and name not in self.columns.candidates:
                name = self.columns.incumbent
            if name in given:
                raise InputError(
                    f"--threshold is given twice{f' for {name}' * bool(name)}.",
                    "Give one for all the models, or one for each, as --threshold NAME=T.",
                )
            try:
                given[name] = float(number)
            except ValueError:
                raise InputError(f"--threshold must be T or NAME=T, not {text!r}.") from None
        if not given.keys() - {""}:
            return given.get("")
        rest = dict.fromkeys(self.columns.models, given.pop("")) if "" in given else {}
        return rest | given
