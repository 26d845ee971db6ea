"""Gives running actors new charts, for all of them or for none.

Each actor is described as for a save, and a new machine is made from that as for a restore. Only
when every machine has been made do the actors take them over. The `Actor` objects stay, so refs,
tasks and waiting callers are not disturbed.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import attrs

from ..chart.differences import differences
from ..chart.names import key_name, names_of
from ..chart.plan import Node, Plan
from ..errors import ActorStopped, ChartError, ReloadError, label
from ..kernel import context
from ..kernel.actor import Actor
from ..kernel.counts import Endings
from ..kernel.inbox import Input
from ..kernel.machine import Machine
from ..kernel.mistakes import check_known_phases
from ..kernel.options import check_tags
from ..kernel.outside import Command
from ..kernel.snapshots import reinstate, take_over
from ..kernel.views import Shown, public_fields
from ..values.errors import SaveError, reading
from ..values.files import Document, Migrate
from ..values.immutable import ATOMS
from ..values.plain import bind_references
from ..values.renewing import Renewal, Successor
from .description import describe_actor
from .forking import diverge
from .machine_files import match_in, tables_of
from .restoring import read_shown, read_spawn_state

if TYPE_CHECKING:
    from ..chart.ids import ActorId
    from ..chart.names import Match
    from ..kernel.watches import Message
    from ..maps import Space
    from ..values.classes import KnownClasses
    from .engine import Engine

_MOST_NAMED = 3  # actors, for each problem

Update: TypeAlias = Callable[..., Any]
Updates: TypeAlias = Mapping[str, Update]  # by layer


@attrs.frozen(kw_only=True)
class ReloadReport:
    """What a reload did or, with `dry_run`, would do. `str` gives a line for each item.

    `actors` is the number of actors for each chart. `changes` names the states and transitions that
    differ, and `warnings` the transitions that could not be told apart.
    """

    actors: Mapping[str, int]
    changes: tuple[str, ...]
    warnings: tuple[str, ...]

    def __str__(self) -> str:
        shown = {name: count for name, count in self.actors.items() if count} or self.actors
        counts = ", ".join(f"{name} ({count:,})" for name, count in shown.items())
        return "\n".join([f"Reloaded {counts or 'no chart'}.", *self.changes, *self.warnings])


def updates_in(space: Space | None) -> dict[str, Update]:
    layers = {} if space is None else space.layers
    return {name: layer.update for name, layer in layers.items() if layer.update is not None}


def check_updates(engine: Engine, updates: Updates) -> None:
    layers = {} if engine.map is None else engine.map.layers
    for name, update in updates.items():
        if name not in layers:
            raise ReloadError(
                f"Nothing was reloaded. The world has no layer {name!r}, and keeps its map."
            )
        if not callable(update):
            raise TypeError(f"The update of layer {name!r} is {update!r}. Pass a function.")


@attrs.frozen
class _Refit:
    """An actor, and the new machine that it is about to take over."""

    actor: Actor
    machine: Machine
    saved: Document
    shown: Shown | None
    new_states: tuple[Node, ...]
    spawn_state: tuple[Node, ...]

    def apply(self) -> None:
        """Swap the machine in. The caller must then update the actor's view and its schedule."""
        actor, saved, names = self.actor, self.saved, names_of(self.machine.plan)
        actor.world.note_new_data(actor.data, self.machine.data)
        owners = [names.node(name) for name in saved.get("tasks", ())]
        for stranded in take_over(actor, self.machine, owners):
            stranded.refuse(ActorStopped(f"A reload took the event away from {actor}."))
        actor.become(check_tags(saved.get("tags", ())), saved.get("spawn_data"), self.spawn_state)
        for waiter, goal in list((actor.extras.waiting or {}).items()):
            if goal is not None and (node := names.nodes.get(key_name(goal.key))):
                actor.add_waiter(waiter, node)
            elif goal is not None:
                waiter.resolve(ChartError(f"A reload took the state {label(goal.key)} away."))


class Reload:
    """A prepared reload, which changes nothing until `apply`.

    The constructor raises a `ReloadError` that lists every problem.
    """

    def __init__(
        self,
        engine: Engine,
        plans: Mapping[str, Plan],
        classes: KnownClasses,
        migrate: Migrate | None,
        params: Mapping[str, Any],
    ) -> None:
        self._engine, self._plans, self._classes = engine, plans, classes
        self._renewal = Renewal(classes)
        self._problems: dict[str, list[str]] = {}  # each with the actors that have it
        self._matches: dict[Plan, Match] = {}
        self._fields: dict[ActorId, Document] = {}
        self._refits: list[_Refit] = []
        self._mail: list[Message] = []
        self._ended: list[list[object]] | None = None  # as `migrate` has left it
        for plan in plans.values():
            try:
                check_known_phases(plan, engine.options.phases)
            except ChartError as error:
                self._problems[f"{error} A reload leaves the phases as they are."] = []
        self.document = self._describe()
        self._is_migrated = migrate is not None
        if migrate is not None and not self._problems:
            for tree in self.document["actors"]:
                bind_references(tree)
            self.document = migrate(self.document) or self.document
            self._ended = self.document.get("world", {}).get("ended")
            with reading("What migrate gave"):
                Endings().restore(self._ended or ())  # so that `apply` cannot fail
        old = engine.options.params
        self._new_params = {n: v for n, v in params.items() if n not in old or _differ(old[n], v)}
        self._params = self._renew_params({n: v for n, v in old.items() if n not in params})
        self._params |= params
        if not self._problems:
            self._refit_all()
        if self._problems:
            raise ReloadError("\n".join(self._explain()))
        self._changes = {
            name: list(differences(engine.plans[name], plan))
            for name, plan in plans.items()
            if name in engine.plans
        }

    def report(self) -> ReloadReport:
        counts = Counter(refit.machine.plan.name for refit in self._refits)
        params = [f"{name} is {value!r:.80}" for name, value in self._new_params.items()]
        changes = [*self._changes.items(), ("params", params)]
        return ReloadReport(
            actors={name: counts[name] for name in self._plans},
            changes=tuple(f"{name}: {line}" for name, lines in changes for line in lines),
            warnings=tuple(doubt for match in self._matches.values() for doubt in match.doubts),
        )

    def apply(self) -> None:
        """Swap the charts. The caller must then run a round, which enters the new states."""
        engine = self._engine
        kept = [piece for piece in engine.mail.take() if piece[0] not in self._fields]
        engine.mail.post(kept + self._mail)
        engine.renew_params(self._params)
        for name, plan in self._plans.items():
            if name in engine.plans:  # A chart that never had an actor stays out of the metrics.
                engine.plans[name] = plan
            engine.successors[name] = Successor(plan, self._classes)
        engine.forget_indexes()
        if self._ended is not None:
            engine.endings.restore(self._ended)
        for actor in engine.actors.values():  # Rates may read counts that were just dropped.
            engine.views.readers.review_soon(actor)
        if engine.map is not None:
            successors = engine.successors.values()
            engine.map.renew_tags(lambda tag: {tag, *(new.renew(tag) for new in successors)})
        for refit in self._refits:
            actor = refit.actor
            refit.apply()
            engine.views.readers.review_soon(actor)
            if refit.shown is not None:
                engine.views.show({actor: refit.shown})
            actor.end_turn()
            if refit.new_states:
                engine.inbox.accept(Input(actor, Command.ENTER, refit.new_states))
            elif actor.config.eager and (self._is_migrated or self._changes.get(actor.plan.name)):
                engine.inbox.accept(Input(actor, Command.LOOK_AGAIN))
        diverge(engine, new_params=bool(self._new_params))

    # Describing the actors under the old charts.

    def _describe(self) -> Document:
        """A partial save: the reloaded actors, and the actors that have sent them mail."""
        engine, encode = self._engine, self._renewal.encode
        sent: dict[ActorId | None, list[Document]] = {}
        for sender, to, event in engine.mail.waiting():
            sent.setdefault(sender, []).append({"to": to, "event": event})
        trees, old_plans = [], dict[Plan, None]()
        for actor in sorted([*engine.actors.values(), *engine.departed], key=lambda a: a.id):
            mail, is_reloaded = sent.get(actor.id, []), self._is_reloaded(actor)
            if not is_reloaded and not any(self._chart_at(piece["to"]) for piece in mail):
                continue
            if is_reloaded:
                old_plans[actor.plan] = None
            fields = (
                describe_actor(actor) if is_reloaded else {"id": actor.id, "chart": actor.plan.name}
            )
            try:
                tree = encode(str(actor), fields)
                trees.append(tree | {"mail": [encode(str(actor), piece) for piece in mail]})
            except TypeError as error:
                self._problems.setdefault(str(error), [])
            self._fields[actor.id] = fields
        world = {"ended": engine.endings.describe()}
        return {"world": world, "charts": tables_of(old_plans), "actors": trees}

    def _is_reloaded(self, actor: Actor) -> bool:
        return actor.plan.name in self._plans and not actor.stopped

    def _chart_at(self, address: Any) -> str | None:
        """The name of that actor's chart, if it is being reloaded."""
        actor = self._engine.find(address)
        return actor.plan.name if actor is not None and self._is_reloaded(actor) else None

    # Rebuilding them under the new charts.

    def _renew_params(self, params: Document) -> Document:
        renewal = self._renewal
        try:
            before = renewal.renewed
            renewed = renewal.revive(
                renewal.encode("params", params), next(iter(self._plans), None)
            )
        except SaveError as error:
            self._problems[f"params: {error}"] = []
            return {}
        return renewed if renewal.renewed > before else {}

    def _refit_all(self) -> None:
        trees = {self._renewal.revive(tree["id"], None): tree for tree in self.document["actors"]}
        if trees.keys() != self._fields.keys():
            raise ReloadError(
                "In a reload, migrate cannot add or remove actors. Stop them instead."
            )
        for who, tree in trees.items():
            actor = self._engine.actors.get(who)
            try:
                with reading("it"):
                    for piece in tree.get("mail", ()):
                        to = self._renewal.revive(piece["to"], None)
                        event = self._renewal.revive(piece, self._chart_at(to))["event"]
                        self._mail.append((who, to, event))
                    if actor is not None and self._is_reloaded(actor):
                        self._refits.append(self._refit(actor, tree))
            except Exception as error:  # A new `after` or `rate` may raise anything.
                problem = _cause(error, self._is_migrated)
                self._problems.setdefault(problem, []).append(str(actor or f"actor {who}"))

    def _refit(self, actor: Actor, tree: Document) -> _Refit:
        engine, renewal, plan = self._engine, self._renewal, self._plans[actor.plan.name]
        before = renewal.renewed
        saved = renewal.revive({k: part for k, part in tree.items() if k != "mail"}, plan.name)
        if renewal.renewed == before and not self._is_migrated:
            saved = self._fields[actor.id]  # Keep the same objects, as outside code may hold them.
        if (match := self._matches.get(actor.plan)) is None:
            tables = self.document if self._is_migrated else {"charts": tables_of([actor.plan])}
            match = self._matches[actor.plan] = match_in(tables, plan)
        machine = Machine(plan, actor, actor.generator().copy())
        context.reset(machine, plan.make_data(saved["data"]))
        public = public_fields(plan.public)
        present = public.read(machine.data)
        new_states = reinstate(machine, saved, engine.time.now, match)
        self._check_ties(actor, machine, saved)
        shown = (machine.config.mask, machine.animation, present) if saved["shown"] else None
        if isinstance(saved["shown"], dict):
            shown = read_shown(plan, saved["shown"], shown)
        return _Refit(actor, machine, saved, shown, new_states, read_spawn_state(plan, saved))

    def _check_ties(self, actor: Actor, machine: Machine, saved: Document) -> None:
        tasks = [names_of(machine.plan).node(name) for name in saved.get("tasks", ())]
        if len(tasks) != len(actor.tasks or ()):
            raise ChartError("In a reload, migrate cannot add or remove tasks.")
        if (state := self._engine.map) is not None:
            is_placed = all(field in machine.plan.public for field in state.base.fields)
            if is_placed != state.has_place(actor):
                raise ChartError(
                    f"A reload cannot put an actor on the map, or take it off. Leave "
                    f"{state.base.fields} as they were in `public`."
                )
            try:
                if is_placed:
                    state.find(state.place_of(machine.data))
            except ValueError as error:
                raise SaveError(
                    f"{error} A reload leaves the map as it is, so define an enum of its nodes in "
                    "a module that is not reloaded."
                ) from None

    def _explain(self) -> Iterator[str]:
        yield "Nothing was reloaded."
        for problem, owners in self._problems.items():
            more = f" and {len(owners) - _MOST_NAMED:,} more" if len(owners) > _MOST_NAMED else ""
            yield f"{', '.join(owners[:_MOST_NAMED])}{more}: {problem}" if owners else problem


def _differ(old: object, new: object) -> bool:
    return old is not new and (repr(old) != repr(new) or type(old) not in ATOMS)


def _cause(error: BaseException, is_migrated: bool) -> str:
    cause = error.__cause__
    # `reading` reports any error as damage, which is misleading unless a migration has run.
    if isinstance(error, SaveError) and cause is not None:
        error = cause if isinstance(cause, ChartError) or not is_migrated else error
    if isinstance(error, ChartError):
        return f"{error} To adapt the actors to the chart, pass migrate=."
    return str(error).removeprefix("it: ") if isinstance(error, SaveError) else repr(error)
