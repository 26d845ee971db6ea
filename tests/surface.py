"""Lists all that a release promises. Run it to write `surface.txt` anew.

Signatures are read from the source, so the text is the same on every version of Python.
"""

import ast
import copy
import functools
import importlib
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path

import click

from fsm_actors.cli import main
from fsm_actors.simulation.parameters import split_values

ROOT = Path(__file__).parent.parent
PIN = ROOT / "tests" / "surface.txt"
MODULES = ["fsm_actors"] + [
    f"fsm_actors.{name}"
    for name in (
        "asyncio",
        "inspector",
        "learning",
        "maps",
        "queues",
        "server",
        "simulation",
        "testing",
    )
]

# Only the library makes these, so their constructors are no promise.
HANDED_OUT = {"ActorRef", "Channel", "Context", "Replay", "Room", "Space", "World", "Worlds"}
PROTOCOLS = {
    f"__{name}__"
    for name in (
        *("aenter", "aexit", "aiter", "anext", "call", "contains", "enter", "exit"),
        *("getattr", "getitem", "init", "iter", "len"),
    )
}
# Their docstrings say @private, which keeps them out of the reference too.
FOR_THE_ENGINE = dict.fromkeys(
    ("Space", "Grid", "Network"),
    (
        "fields",
        "fingerprint",
        "next_step",
        "flat_index",
        "as_layer",
        "with_updates",
        "inflow",
        "spreads",
        "updater",
    ),
)
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


@functools.cache
def statements(path):
    return list(flatten(ast.parse(path.read_bytes()).body))


def flatten(body):
    """As a type checker sees it: of `if TYPE_CHECKING`, only the first branch."""
    for node in body:
        yield from flatten(node.body) if isinstance(node, ast.If) else [node]


def name_of(node):
    match node:
        case ast.AnnAssign(target=ast.Name(name)) | ast.Assign(targets=[ast.Name(name)]):
            return name
    return node.name if isinstance(node, (*FUNCTIONS, ast.ClassDef)) else None


INSTANCES = {"COMPILED": "fsm_actors.compiled", "resource": "fsm_actors.queues"}


def homes_of(module_name):
    """The file that defines each exported name."""
    module = importlib.import_module(module_name)
    homes = {
        name: INSTANCES.get(name) or getattr(module, name).__module__
        for name in sorted(module.__all__)
    }
    return {name: ROOT / f"{home.replace('.', '/')}.py" for name, home in homes.items()}


def exports(module_name):
    """Each exported name with its definitions, and the statement that follows the last."""
    for name, path in homes_of(module_name).items():
        body = statements(path)
        nodes = [node for node in body if name_of(node) == name]
        following = next(iter(body[body.index(nodes[-1]) + 1 :]), None)
        if "inheriting" in " ".join(map(ast.unparse, getattr(nodes[0], "decorator_list", ()))):
            nodes = [with_its_base(nodes[0], getattr(importlib.import_module(module_name), name))]
        yield name, nodes, following


def with_its_base(node, cls):
    """As if the members of its private base were written in the class."""
    base, path = cls.__base__, ROOT / f"{cls.__base__.__module__.replace('.', '/')}.py"
    text = next(ast.unparse(n) for n in statements(path) if name_of(n) == base.__name__)
    given = getattr(node.bases[0].slice, "elts", [node.bases[0].slice])
    variables = re.match(r"class \w+\(\w+\[(?:str, )?(.*)\]\)", text)[1].split(", ")
    for variable, value in zip(variables, given, strict=True):
        text = re.sub(rf"\b{variable}\b", ast.unparse(value), text)
    whole, own = ast.parse(text).body[0], set(map(name_of, node.body))
    whole.name = node.name
    whole.body = [*node.body, *(member for member in whole.body if name_of(member) not in own)]
    # `Generic` says nothing once its variables are filled in.
    whole.bases = whole.bases if issubclass(cls, Mapping) or cls.__parameters__ else []
    return whole


def members(cls):
    protocols = PROTOCOLS - {"__init__"} if cls.name in HANDED_OUT else PROTOCOLS
    named = ((name_of(node) or "_", node) for node in flatten(cls.body))
    found = [node for name, node in named if not name.startswith("_") or name in protocols]
    return [node for node in found if name_of(node) not in FOR_THE_ENGINE.get(cls.name, ())]


def attributes(cls):
    """Those that its methods assign to `self`."""
    assigned = {
        node.attr
        for node in ast.walk(cls)
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        if ast.unparse(node.value) == "self" and not node.attr.startswith("_")
    }
    return sorted(assigned - set(map(name_of, members(cls))))


def describe(node):
    if not isinstance(node, (*FUNCTIONS, ast.ClassDef)):
        return [ast.unparse(node)]
    head = copy.copy(node)
    head.body = [ast.Pass()]
    lines = [" ".join(ast.unparse(head).splitlines()[:-1]).removesuffix(":")]
    if len(lines[0]) > 100 and isinstance(node, FUNCTIONS):
        lines = one_parameter_a_line(lines[0], ast.unparse(node.args))
    if isinstance(node, ast.ClassDef):
        inner = [line for member in sorted_members(node) for line in describe(member)]
        lines += [f"    {line}" for line in (*attributes(node), *inner)]
    return lines


def sorted_members(cls):
    """Fields keep their order, which matters. Methods go by name."""
    return sorted(members(cls), key=lambda node: node.name if isinstance(node, FUNCTIONS) else "")


def one_parameter_a_line(line, parameters):
    before, _, after = line.partition(f"({parameters})")
    parts = [f"    {part.strip()}," for part in split_values(parameters)]
    return [f"{before}(", *parts, f"){after}"]


def aliases_in(text, path):
    """The type aliases that `text`, from that file, mentions, and those that they mention."""
    words = set(re.findall(r"\w+", text))
    for node in statements(path):
        match node:
            case ast.AnnAssign(ast.Name(name), ast.Name("TypeAlias"), value) if name in words:
                yield f"{name} = {ast.unparse(value)}"
                yield from aliases_in(ast.unparse(value), path)
            case ast.ImportFrom(str(module), names, level) if level:
                home = path.parents[level - 1] / f"{module.replace('.', '/')}.py"
                if (imported := words & {alias.name for alias in names}) and home.is_file():
                    yield from aliases_in(" ".join(imported), home)


def describe_parameter(parameter):
    info = parameter.to_info_dict()
    words = [" ".join([*parameter.opts, *parameter.secondary_opts])]
    if isinstance(parameter, click.Argument):
        words = [parameter.name.upper()]
    if choices := info["type"].get("choices"):
        words.append("|".join(choices))
    elif not info.get("is_flag"):
        words.append(f"<{parameter.type.name}>")
    if parameter.multiple or parameter.nargs == -1:
        words.append("repeated")
    if parameter.required:
        words.append("required")
    if info["default"] is not None and not info.get("is_flag"):
        words.append(f"default {info['default']}")
    return " ".join(words)


def commands():
    found = dict(main.commands)
    found |= {f"rooms {name}": command for name, command in found["rooms"].commands.items()}
    for name, command in [("", main), *sorted(found.items())]:
        yield f"fsm-actors {name}".strip()
        # Arguments keep their order, which matters. Options go by name.
        ordered = sorted(command.params, key=lambda p: p.opts * isinstance(p, click.Option))
        yield from (f"    {describe_parameter(parameter)}" for parameter in ordered)


def fixtures():
    return [
        node
        for node in statements(ROOT / "fsm_actors" / "testing" / "plugin.py")
        if isinstance(node, FUNCTIONS) and not node.name.startswith("_")
        if any("fixture" in ast.unparse(decorator) for decorator in node.decorator_list)
    ]


def plugin():
    source = (ROOT / "fsm_actors" / "testing" / "plugin.py").read_text("utf-8")
    yield from sorted(f"fixture {node.name}" for node in fixtures())
    yield from (f"option {name}" for name in re.findall(r'addoption\(\s*"([^"]+)', source))
    yield from (f"mark {mark}" for mark in re.findall(r'"markers",\s*"([^:]+)', source))


def surface():
    sections, aliases = {module: [] for module in MODULES}, set()
    for module in MODULES:
        for name, nodes, _ in exports(module):
            lines = [line for node in nodes for line in describe(node)]
            sections[module] += lines
            aliases.update(aliases_in(" ".join(lines), homes_of(module)[name]))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    sections |= {
        "Type aliases in the signatures above": sorted(aliases),
        "The command": commands(),
        "The pytest plugin": plugin(),
        "Extras": sorted(project["optional-dependencies"]),
    }
    parts = ["\n".join([f"# {title}", "", *lines]) for title, lines in sections.items()]
    return "\n\n".join(["Written by `python tests/surface.py`.", *parts]) + "\n"


if __name__ == "__main__":
    PIN.write_text(surface(), "utf-8", newline="\n")
