"""A scenario as a PettingZoo environment. It needs the `learning` extra.

Each episode is a `Simulation`, and some of its actors are the agents.

A step sends each agent's action to its actor as an event, runs the ticks, and then asks the user's
functions what each agent sees and has earned. Actions are ordinary outside input, so a recording
of an episode replays without the policy.
"""

from __future__ import annotations

import copy
import math
import pickle
import random
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, Self

import attrs

from .chart.events import Key
from .chart.ids import ActorId
from .chart.keys import has_key
from .engine.census import short_name
from .errors import ScenarioError, check_count, suggest
from .extras import import_extra
from .kernel.actor import Actor
from .kernel.options import check_tag
from .kernel.randomness import choose_seed
from .simulation.runs import DEFAULT_TICKS
from .simulation.scenarios import (
    ScenarioLike,
    Values,
    load_scenario,
    module_name,
    own_modules,
    stop_condition,
)
from .simulation.scenes import Portrait
from .simulation.simulation import Simulation, params_of
from .values.files import FilePath
from .world.ref import ActorRef, actor_of
from .world.sync import SyncDriver
from .world.world import World, driver_of

import_extra("pettingzoo", "learning", "A learning environment")

import numpy as np  # noqa: E402
from gymnasium import Space  # noqa: E402
from numpy.typing import NDArray  # noqa: E402
from pettingzoo import ParallelEnv  # noqa: E402

from .processes.pickling import pickled  # noqa: E402

__all__ = ["Role", "ScenarioEnv"]

_FRAME_INCHES = (8.0, 4.8)

Infos = dict[str, dict[str, Any]]


@attrs.frozen
class Role:
    """Makes agents of the actors with `tag`, named `tag_0`, `tag_1` and so on as they appear.

    `act` gives the event to send for an action, or `None` for no event. `reward` is asked after
    each step, also of an actor that stopped in it. `most` is how many there may be in an episode,
    those that are born included; by default, as many as `setup` spawns.
    """

    tag: Key
    observation_space: Space[Any] = attrs.field(kw_only=True)
    action_space: Space[Any] = attrs.field(kw_only=True)
    observe: Callable[[World, ActorRef[Any]], Any] = attrs.field(kw_only=True)
    act: Callable[[World, ActorRef[Any], Any], object] = attrs.field(kw_only=True)
    reward: Callable[[World, ActorRef[Any]], float] = attrs.field(kw_only=True)
    most: int | None = attrs.field(default=None, kw_only=True)

    def __attrs_post_init__(self) -> None:
        check_tag(self.tag)
        if self.most is not None:
            check_count(self.most, "most", least=1)
        for name in ("observation_space", "action_space"):
            if not isinstance(space := getattr(self, name), Space):
                raise TypeError(f"{name} is {space!r}. Pass one of gymnasium.spaces.")


class _Agent(NamedTuple):
    role: Role
    ref: ActorRef[Any]
    actor: Actor


class ScenarioEnv(ParallelEnv):  # type: ignore[misc]
    """A PettingZoo `ParallelEnv`, in which the actors that have one of the `roles` are agents.

    An agent is terminated when its actor stops or the scenario's `should_stop` holds, and truncated
    after `max_cycles` steps, by default the length of a run. `world_options` are those of a
    `Simulation`.
    """

    def __init__(
        self,
        scenario: ScenarioLike,
        roles: Role | Iterable[Role],
        params: Values | None = None,
        *,
        ticks_per_step: int = 1,
        max_cycles: int | None = None,
        render_mode: str | None = None,
        **world_options: Any,
    ) -> None:
        self._scenario = loaded = load_scenario(scenario)
        self._roles = [roles] if isinstance(roles, Role) else list(roles)
        labels = {short_name(role.tag) for role in self._roles if isinstance(role, Role)}
        if not labels or len(labels) < len(self._roles):
            raise ValueError("roles must be a Role, or a list of those with a tag each.")
        if render_mode not in (None, "rgb_array"):
            raise ValueError(f"render_mode is {render_mode!r}. Use 'rgb_array' or None.")
        for name in world_options.keys() & {"seed", "record"}:
            raise TypeError(
                f"{name} is for one episode: reset(seed=..., options={{'record': ...}})."
            )
        self._params, self._options = dict(params or {}), world_options
        self._ticks = check_count(ticks_per_step, "ticks_per_step", least=1)
        self.render_mode = render_mode
        self.metadata = {
            "name": loaded.name,
            "render_modes": ["rgb_array"],
            "render_fps": 10,
            "is_parallelizable": True,
        }
        length = loaded.default_ticks
        if length is None and loaded.should_stop is None:
            length = DEFAULT_TICKS
        if max_cycles is None and length is not None:
            max_cycles = max(1, math.ceil(length / self._ticks))
        self.max_cycles = (
            None if max_cycles is None else check_count(max_cycles, "max_cycles", least=1)
        )

        self._names = self._name_agents()
        self.possible_agents = [name for names in self._names for name in names]
        self.agents: list[str] = []
        # Each agent has its own copy, since a space holds the generator for its samples.
        pairs = [
            (n, role) for role, names in zip(self._roles, self._names, strict=True) for n in names
        ]
        self.observation_spaces = {n: _own_copy(role.observation_space) for n, role in pairs}
        self.action_spaces = {n: _own_copy(role.action_space) for n, role in pairs}
        self._seeds = random.Random()
        self._portrait = Portrait()
        self._event_classes: set[type] = set()
        self._simulation: Simulation | None = None
        self._cast: dict[str, _Agent] = {}  # every agent of this episode, also the ended ones
        self._live: dict[str, _Agent] = {}
        self._met: set[ActorId] = set()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = object.__new__(type(self))
        stopped = {name: agent for name, agent in self._cast.items() if agent.actor.stopped}
        twin._take_on(copy.deepcopy(self._without_refs(), memo), stopped)
        return twin

    def __getstate__(self) -> bytes:
        """Always uses cloudpickle, since charts hold lambdas."""
        for name in (name for name, agent in self._live.items() if agent.actor.stopped):
            raise RuntimeError(f"{name} has stopped since the last step. Step before you pickle.")
        home, *_ = modules = own_modules(self._scenario)
        # Another process cannot import a scenario that was loaded by path, so its code goes along.
        is_from_file = home == module_name(f"{self._scenario.name}.py")
        return pickled(self._without_refs(), modules if is_from_file else (), "The environment")

    def __setstate__(self, state: bytes) -> None:
        self._take_on(pickle.loads(state), {})

    def _without_refs(self) -> dict[str, Any]:
        cast = {n: (a.role, a.actor.id) for n, a in self._cast.items() if not a.actor.stopped}
        return vars(self) | {"_cast": cast, "_live": list(self._live)}

    def _take_on(self, state: dict[str, Any], stopped: dict[str, _Agent]) -> None:
        self.__dict__.update(state, _cast=stopped)
        for name, (role, who) in state["_cast"].items():
            self._cast[name] = _Agent(role, ref := self.simulation.world[who], actor_of(ref))
        self._live = {name: self._cast[name] for name in state["_live"]}

    @property
    def simulation(self) -> Simulation:
        """This episode's `Simulation`, which stays open until the next `reset` or `close`."""
        if self._simulation is None:
            raise RuntimeError("There is no episode yet. Call reset().")
        return self._simulation

    def actor(self, agent: str) -> ActorRef[Any]:
        """The actor that is, or in this episode was, that agent."""
        if agent not in self._cast:
            raise KeyError(f"This episode has had no agent {agent!r}.")
        return self._cast[agent].ref

    def observation_space(self, agent: str) -> Space[Any]:
        """The agent's own copy of its role's observation space."""
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Space[Any]:
        """The agent's own copy of its role's action space."""
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[dict[str, Any], Infos]:
        """Begin an episode, in a world with that seed, which also decides later episodes' seeds.

        `options` may have `params`, for this episode, and `record`, a file to log it in for
        `fsm-actors replay`. The log ends at the next `reset` or `close`.
        """
        self.close()
        if seed is None:
            seed = self._seeds.getrandbits(32)
        else:
            self._seeds.seed(seed := choose_seed(seed))
        options = options or {}
        self._simulation = simulation = self._start(
            seed, options.get("params"), options.get("record")
        )
        self._should_stop = stop_condition(self._scenario, params_of(simulation))
        self._cycles = 0
        self._unused = [iter(names) for names in self._names]
        world = simulation.world
        self._live = self._newcomers(world)
        if not self._live:
            raise ScenarioError(f"With seed {seed}, setup spawns no actor that has a role's tag.")
        self.agents = list(self._live)
        self._observed = {n: role.observe(world, ref) for n, (role, ref, _) in self._live.items()}
        return dict(self._observed), {name: {} for name in self.agents}

    def step(
        self, actions: Mapping[str, Any]
    ) -> tuple[dict[str, Any], dict[str, float], dict[str, bool], dict[str, bool], Infos]:
        """Act, and run `ticks_per_step` ticks. An agent that is given no action gets no event."""
        simulation = self.simulation
        world, live = simulation.world, self._live
        if not live:
            raise RuntimeError("The episode is over. Call reset().")
        self._send(world, actions)
        is_over = self._advance(simulation)
        self._cycles += 1
        is_cut = self.max_cycles is not None and self._cycles >= self.max_cycles

        observations, rewards, terminations, truncations = {}, {}, {}, {}
        infos: Infos = {}
        born = {} if is_over or is_cut else self._newcomers(world)
        for name, (role, ref, actor) in (live | born if born else live).items():
            # A stopped actor has no position to observe from, so it keeps its last observation.
            stopped = actor.stopped
            observations[name] = self._observed[name] if stopped else role.observe(world, ref)
            rewards[name] = 0.0 if name in born else role.reward(world, ref)
            terminations[name] = ended = stopped or is_over
            truncations[name] = is_cut and not ended
            infos[name] = {}
        if born or is_cut or True in terminations.values():
            going_on = () if is_cut else (name for name, ended in terminations.items() if not ended)
            self._live = {name: self._cast[name] for name in going_on}
            self.agents = list(self._live)
        self._observed = observations.copy()
        return observations, rewards, terminations, truncations, infos

    def render(self) -> NDArray[np.uint8] | None:
        """With `render_mode="rgb_array"`, the picture that a notebook shows of a `Simulation`."""
        if self.render_mode is None:
            return None
        figure = self._portrait.draw(self.simulation.world, self._scenario.name, _FRAME_INCHES)
        agg = import_extra("matplotlib.backends.backend_agg", "learning", "Rendering")
        (canvas := agg.FigureCanvasAgg(figure)).draw()
        return np.asarray(canvas.buffer_rgba())[..., :3].copy()

    def close(self) -> None:
        """End the episode, and its recording."""
        simulation, self._simulation, self.agents = self._simulation, None, []
        self._cast, self._live, self._met = {}, {}, set()
        if simulation is not None:
            _close(simulation)

    def _start(self, seed: int, params: Values | None, record: FilePath | None) -> Simulation:
        options = {"every": 0, **self._options, "seed": seed, "record": record}
        return Simulation(self._scenario, {**self._params, **(params or {})}, **options)

    def _name_agents(self) -> list[list[str]]:
        """PettingZoo needs the names before the first episode, so this counts a trial world."""
        counts = [role.most or 0 for role in self._roles]
        if not all(counts):
            trial = self._start(0, None, None)
            actors = list(driver_of(trial.world).engine.actors.values())
            _close(trial)
            for number, role in enumerate(self._roles):
                counts[number] = role.most or sum(has_key(a.tags, role.tag) for a in actors)
                if not counts[number]:
                    tags = {short_name(tag) for actor in actors for tag in actor.tags}
                    hint = suggest(short_name(role.tag), tags) if tags else "Give it tags=[...]."
                    raise ScenarioError(
                        f"setup spawns no actor with the tag {role.tag!r}. {hint} If they are "
                        "born later, give the role a `most`."
                    )
        return [
            [f"{short_name(role.tag)}_{number}" for number in range(count)]
            for role, count in zip(self._roles, counts, strict=True)
        ]

    def _send(self, world: World, actions: Mapping[str, Any]) -> None:
        """Sends all the events or none, in the agents' order and not that of `actions`."""
        driver, inputs, given = driver_of(world), [], 0
        for name, (role, ref, actor) in self._live.items():
            if name in actions:
                given += 1
                if not actor.stopped and (event := role.act(world, ref, actions[name])) is not None:
                    if type(event) not in self._event_classes:
                        self._check_class(type(event))
                    inputs.append(driver.checked_input(actor, event))
        if given < len(actions):
            for name in actions.keys() - self.action_spaces.keys():
                hint = suggest(str(name), self.possible_agents)
                raise KeyError(f"There is an action for {name!r}, which is no agent. {hint}")
        for item in inputs:
            driver.accept(item)

    def _check_class(self, cls: type) -> None:
        """A scenario given by path is run afresh, so its classes are not the imported ones."""
        namespace = getattr(self._scenario.setup, "__globals__", {})
        own = namespace.get(cls.__name__)
        if isinstance(own, type) and not issubclass(cls, own):
            raise ScenarioError(
                f"act gave a {cls.__name__}, but the scenario has another class of that name. "
                "Import the scenario, and pass that module in place of its path."
            )
        self._event_classes.add(cls)

    def _advance(self, simulation: Simulation) -> bool:
        """True if the scenario's stop condition has come to hold."""
        if self._should_stop is None:
            simulation.step(self._ticks)
            return False
        for _ in range(self._ticks):
            simulation.step()
            if self._should_stop(simulation.world):
                return True
        return False

    def _newcomers(self, world: World) -> dict[str, _Agent]:
        """The engine lists actors in order of arrival, so the new ones are at the end."""
        driver = driver_of(world)
        actors, new = driver.engine.actors.values(), []
        for actor in reversed(actors):
            if actor.id in self._met:
                break
            new.append(actor)
        if not new:
            return {}
        self._met.update(actor.id for actor in new)
        if len(self._met) > 2 * len(actors):
            self._met = set(driver.engine.actors)  # without those that have stopped
        joined = {}
        for actor in sorted(new, key=lambda actor: actor.id):
            for role, unused in zip(self._roles, self._unused, strict=True):
                if has_key(actor.tags, role.tag):
                    if (name := next(unused, None)) is None:
                        raise ScenarioError(
                            f"This episode has had more actors with the tag {role.tag!r} than "
                            "there are possible agents. Raise the role's `most`."
                        )
                    joined[name] = _Agent(role, ActorRef(driver, actor), actor)
                    break
        self._cast |= joined
        return joined


def _close(simulation: Simulation) -> None:
    """Without the last row of metrics and the picture that `Simulation.close` would take."""
    driver = driver_of(simulation.world)
    assert isinstance(driver, SyncDriver)
    driver.close()


def _own_copy(space: Space[Any]) -> Space[Any]:
    """The copy gets its own seed, or all agents would sample the same actions."""
    twin = copy.deepcopy(space)
    twin.seed(int(space.np_random.integers(2**31)))
    return twin
