"""What the shared options mean: the columns, the settings and the table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from riskcert.core.decision import Decision
from riskcert.core.errors import InputError
from riskcert.data.columns import DRAW_COLUMN, Columns
from riskcert.data.preferences import PreferenceTable, are_preferences, the_two
from riskcert.gating.requirements import Requirement
from riskcert.gating.settings import Settings
from riskcert.io.release import Origin
from riskcert.metrics.as_metric import as_metric

if TYPE_CHECKING:
    from riskcert.gating.ranking import Ranking
    from riskcert.io.tables import FileTable

D = TypeVar("D", bound="Decision | Ranking")


@dataclass(frozen=True)
class HoldoutOptions:
    """A command's files, and the `options` that it took from `options.COLUMNS` and `SETTINGS`."""

    files: Sequence[str]
    options: Mapping[str, Any]

    @cached_property
    def columns(self) -> Columns:
        """A column that a requirement is "for each" of is a slice, even without --slice."""
        options = self.options
        if not (options["incumbent"] and options["candidates"]):
            raise InputError("Name the models, with --incumbent and with --candidate.")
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
            proxies=self._proxies([options["incumbent"], *dict.fromkeys(options["candidates"])]),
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
        """Repeated ids form one key, which is the same in any order of the flags."""
        ids = sorted({name or "index" for name in self.options.get("ids") or ()}, key=str.casefold)
        return "+".join(ids) or None

    @property
    def source(self) -> str:
        """The files, as a report names them."""
        return source_name(self.files)

    @cached_property
    def where(self) -> dict[str, list[str]]:
        """For each column in --where, the values of the rows to use."""
        found: dict[str, list[str]] = {}
        for text in self.options.get("where") or ():
            name, equals, value = text.partition("=")
            if not equals or name.endswith(("!", "<", ">")):
                raise InputError(f"--where must be COL=VALUE, not {text!r}.")
            found.setdefault(name.strip(), []).append(value.removeprefix("="))
        return found

    @property
    def layout(self) -> dict[str, Any]:
        """The arguments of `open_table` that say how the files hold the rows, where given."""
        layout = {
            "by_position": self.options.get("by_position"),
            "model": self.options.get("model_column"),
            "value": self.options.get("value_column"),
            "where": self.where,
        }
        return {name: value for name, value in layout.items() if value}

    @property
    def scores(self) -> bool:
        """Whether the values are scores, so that PASS is 1 and FAIL is 0."""
        required = (Requirement.parse(text).metric for text in self.options.get("require") or ())
        metrics = [*filter(None, [self.options.get("metric")]), *required]
        return not self.options.get("y") and all(as_metric(m).higher_is_better for m in metrics)

    def stated(self, decision: D) -> D:
        """The decision, with what it assumes about the choice and the pairing of the rows."""
        kept = [f"{name} is {' or '.join(values)}" for name, values in self.where.items()]
        added = [f"The claim is only about rows where {' and '.join(kept)}."] * bool(kept)
        if self.options.get("by_position"):
            added.append("Every model's rows hold the same items in the same order.")
        return replace(decision, assumptions=(*decision.assumptions, *added)) if added else decision

    def open(self, progress: Any) -> "FileTable":
        from riskcert.io.tables import open_table

        columns, options = self.columns, self.options
        judged = are_preferences(options.get("metric"), options.get("require"), columns.target)
        table = open_table(
            self.files,
            [name for name in columns.names if not (judged and name in columns.models)],
            id_column=self.id_column,
            group=columns.group,
            scores=self.scores,
            optional=columns.models if columns.proxies else (),
            progress=progress,
            **self.layout,
        )
        _refuse_drawn_rows(table)
        if not judged:
            return table
        models = the_two(columns.incumbent, list(columns.candidates))
        return cast("FileTable", PreferenceTable(table, str(columns.target), models))

    def origin(self, fingerprint: str | None = None) -> Origin:
        columns = self.columns
        return Origin(
            incumbent=columns.incumbent,
            weight=columns.weight,
            columns=columns.names,
            fingerprint=fingerprint,
        )

    def _proxies(self, models: Sequence[str]) -> tuple[str, ...]:
        """The judge's column for each model."""
        given = [text.partition("=")[::2] for text in self.options.get("proxy") or ()]
        if given and sorted(name for name, column in given if column) != sorted(models):
            flags = " ".join(f"--proxy {name}=COL" for name in models)
            raise InputError("--proxy must name a judge's column for each model.", f"Give {flags}.")
        return tuple(dict(given)[name] for name in models) if given else ()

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


def input_paths(files: Sequence[str]) -> list[Path]:
    """Every file that the arguments name, which no output may replace."""
    from riskcert.io.tables.paths import list_files

    return [path for file in files for path in list_files(file).paths]


def source_name(arguments: Sequence[str]) -> str:
    """The files or runs as a report names them, without their folders."""
    return ", ".join(Path(argument).name for argument in arguments)


def _refuse_drawn_rows(table: "FileTable") -> None:
    """Without their selection, drawn rows would be taken for a sample of the population."""
    for source in table.sources:
        if source.find(DRAW_COLUMN):
            raise InputError(
                f"{source} has the column {DRAW_COLUMN}, so its rows were drawn by `select`. They "
                "stand for the population only together with the state file of that draw.",
                "Gate their labels with --selection STATE.",
                f"If the file holds the whole pool, delete its column {DRAW_COLUMN}.",
                where=str(source),
            )
