"""A surveyed job, with the questions that several remedies ask of it."""

import ast
import itertools
from dataclasses import dataclass, field

from ..outline import Outline
from ..schema import Insertion
from . import source
from .facts import Facts, Model, Optimizer, Subject
from .sites import Lines, Site


class Skip(Exception):
    """Why a remedy cannot be tried, as a clause."""


class AlreadyDone(Skip):
    """The job has the remedy, or something as good."""


@dataclass
class Change:
    lines: list[Lines] = field(default_factory=list)
    # Sentences on what it means for this job.
    notes: list[str] = field(default_factory=list)
    needs_torchrun: bool = False

    def at(self, site: Site) -> Lines:
        self.lines.append(Lines(site))
        return self.lines[-1]

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def insertions(self) -> list[Insertion]:
        """A loop that makes model after model gets its lines once."""
        insertions = [lines.insertion() for lines in self.lines]
        return [insertion for at, insertion in enumerate(insertions) if insertion not in insertions[:at]]


@dataclass
class SurveyedJob:
    facts: Facts
    outline: Outline
    has_got_through: bool
    has_ranks: bool
    is_simulated: bool

    def mentions(self, *words: str) -> bool:
        """Whether the user's code has any of them, even where it has not run. See `source.words_in`."""
        return any(not source.words_in(source.syntax_of(file)).isdisjoint(words) for file in list(self.outline.blocks))

    def calls_of(self, method: str) -> int:
        """How many places in the user's code call it."""
        nodes = (node for file in list(self.outline.blocks) for node in ast.walk(source.syntax_of(file)))
        return sum(isinstance(node, ast.Call) and getattr(node.func, "attr", "") == method for node in nodes)

    def models(self) -> list[Model]:
        if self.facts.models:
            return self.facts.models
        if not self.has_got_through:
            raise Skip("the job ended before it called a model. `--gpu` simulates a card, and then it gets further")
        raise Skip(
            "the job calls no `nn.Module` on the GPU" + (" outside compiled code" if self.facts.is_compiled else "")
        )

    def optimizers(self) -> list[Optimizer]:
        if used := [optimizer for optimizer in self.facts.optimizers if optimizer.updates]:
            return used
        if not self.has_got_through:
            raise Skip("the job ended before its first update. `--gpu` simulates a card, and then it gets further")
        raise Skip("no update on the GPU was seen" if self.facts.optimizers else "the job has no optimizer")

    def runs_of(self, site: Site) -> int | None:
        node = site.statement.node
        for block in self.outline.blocks.get(site.statement.file, []):
            if any((it.lineno, type(it)) == (node.lineno, type(node)) for it in block.statements):
                return None if block.is_compiled else block.runs
        return None

    def runs_once_for_each(self, site: Site, number: int) -> bool:
        """In a sweep, the same statement and name serve one model after another."""
        name = site.name_of(number)
        subjects: list[Subject] = [*self.facts.models, *self.facts.optimizers]
        served = [
            subject
            for subject in subjects
            if any(it.statement == site.statement and it.name_of(subject.number) == name for it in subject.sites)
        ]
        runs = self.runs_of(site)
        return runs is not None and runs <= max(1, len(served))

    def first_site(self, subject: Subject, sites: list[Site]) -> tuple[Site, str] | None:
        """The first at which it is whole, with its name there."""
        for site in sites:
            name = site.name_of(subject.number)
            if name and site.is_after(subject.made) and self.runs_once_for_each(site, subject.number):
                return site, name
        return None

    def site_of(self, model: Model) -> tuple[Site, str]:
        """Where only a library has the model, as in `trainer.fit(Net())`, it has a name as its optimizer is made."""
        makers = itertools.chain.from_iterable(optimizer.makers for optimizer in self.facts.optimizers)
        if found := self.first_site(model, [*model.sites, *makers]):
            return found
        raise Skip(f"no variable has the job's `{model.kind}` before it is used. Give it one, on a line of its own")

    def trainers_switch(self, change: Change, **switches: str) -> bool:
        """Sets fields of Hugging Face's `TrainingArguments`, if a variable has those. The values are code."""
        trainer = self.facts.trainer
        if trainer is None or trainer.arguments is None or not trainer.makers:
            return False
        site = trainer.makers[-1]
        name = site.name_of(trainer.arguments)
        if name is None or name in site.scope.read_only:
            return False
        lines = change.at(site)
        fields = ", ".join(f"{field}={value}" for field, value in switches.items())
        # The arguments work out their consequences as they are made, so an assignment to a field would come too late.
        lines.add(f"{name} = {lines.use('dataclasses', 'replace')}({name}, {fields})")
        change.note(f"`{fields}` in the training arguments does the same.")
        return True

    def lightnings_switch(self, change: Change, **switches: str | int) -> bool:
        """Lightning's `Trainer` takes an argument from the environment, unless the job passes it."""
        trainer = self.facts.trainer
        is_passed = self.mentions(*(f"{name}=" for name in switches))
        if trainer is None or trainer.library != "lightning" or not trainer.makers or is_passed:
            return False
        lines = change.at(trainer.makers[-1])
        lines.add(
            *(f'{lines.use("os")}.environ["PL_TRAINER_{name.upper()}"] = "{it}"' for name, it in switches.items())
        )
        fields = ", ".join(f"{name}={value!r}".replace("'", '"') for name, value in switches.items())
        change.note(f"`Trainer({fields})` does the same.")
        return True
