"""Read a table, and settle what each of its columns is for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from linbai.formulas.averages import factors_named
from linbai.formulas.formula import Formula
from linbai.formulas.random_terms import Spelt, columns_in, expanded
from linbai.studies.hints import is_named_like_a_block
from linbai.studies.nuisance import block_terms, computed, possible_columns
from linbai.studies.whole_plots import without_whole_plots
from linbai.tables.cells import Table, is_unnamed
from linbai.tables.reader import Source, read_table


@dataclass(frozen=True)
class Roles:
    """The columns that the arguments name, beside the formula's. Two are as the user wrote them:
    ``blocks`` and ``random`` may each hold several columns.
    """

    blocks: list[str]
    random: list[str]
    covariates: list[str]
    outcomes: list[str]
    noise_sd: list[str]
    cost: list[str]
    by: list[str]
    others: list[str]  # the outcomes that are read apart, for limits

    def read(
        self,
        source: Source,
        model: Formula,
        sheet: str | int | None,
        encoding: str | None,
        *,
        needs_outcomes: bool,
    ) -> tuple[Table, Formula]:
        """The table, and the formula with any dot filled in."""
        functions = {name: own.outcomes for name in self.covariates if (own := computed(name))}
        needed = [*model.variables, *(name for name in self.covariates if name not in functions)]
        needed += self.outcomes if model.has_dot or needs_outcomes else []
        optional = [*self.outcomes, *possible_columns(self.blocks), *self.cost, *self.random]
        optional += chain(
            self.noise_sd,
            self.others,
            functions,
            *functions.values(),
            *map(columns_in, self.random),
        )
        table = read_table(source, needed, optional, sheet=sheet, encoding=encoding)
        return self._checked(table, model)

    def random_terms(self, table: Table) -> list[Spelt]:
        """A real header is never split."""
        return [
            term
            for text in self.random
            for term in ([Spelt(text, (text,))] if table.find(text) is not None else expanded(text))
        ]

    def _checked(self, table: Table, model: Formula) -> tuple[Table, Formula]:
        roles: dict[int | None, str] = {}

        def assign(names: Iterable[str], role: str) -> None:
            for name in names:
                table.column(name)  # which names a column that is missing
                if (earlier := roles.setdefault(table.find(name), role)) != role:
                    raise ValueError(f"{name!r} is {earlier}, so it cannot also be {role}.")

        def present(names: Iterable[str]) -> Sequence[str]:
            return [name for name in names if table.find(name) is not None]

        random, named = self.random_terms(table), set(map(table.find, model.variables))
        for name in self.covariates:
            own = computed(name) if table.find(name) is None else None
            assign(own.outcomes if own else [name], "a covariate")
        assign(present([*model.outcomes, *self.others]), "the outcome")
        # A setting may be its own cost, as minutes are.
        assign((name for name in present(self.cost) if table.find(name) not in named), "the cost")
        for name in chain(*(term.columns for term in random)):
            if table.find(name) is None or table.find(name) in roles:
                assign([name], "in a random term")
        # Blocks may be numbered afresh at each level of a factor, unless that is being chosen.
        chosen = (
            set(map(table.find, factors_named(table, model, self.by)))
            if not model.has_dot
            else named
        )
        for term in block_terms(table, self.blocks):
            outer = [name for name in term if table.find(name) in named]
            if outer and len(outer) < len(term):
                if not self.by or chosen & set(map(table.find, outer)):
                    raise ValueError(
                        f"The blocks {':'.join(term)} lie within {outer[0]}, so they would take up "
                        "its effect. Choose by the other factors (--by) or, to compare its levels, "
                        f"give random= (--random {':'.join(term)}) in place of the block."
                    )
                term = [name for name in term if name not in outer]
            assign(term, "a block")
        if model.has_dot:
            groups = [
                name
                for term in random
                for name in term.columns
                if len(term.columns) == 1 or is_named_like_a_block(name)
            ]
            taken = {*roles, *map(table.find, [*self.outcomes, *self.noise_sd, *groups])}
            # A column that the formula names keeps that spelling, so that "- id" removes it.
            spelt = {table.find(name): name for name in model.named}
            others = [
                spelt.get(at, str(header))
                for at, header in enumerate(table.cells.columns)
                if at not in taken and not is_unnamed(header)
            ]
            if not (others := without_whole_plots(table, others, model.named)):
                raise ValueError(f"{table.name} has no column left for the dot in {model.text!r}.")
            model = Formula(model.text, others)
            table = replace(table, used=tuple(dict.fromkeys([*table.used, *model.variables])))
        assign(model.variables, "in the formula")
        return table, model
