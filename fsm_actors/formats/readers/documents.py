"""YAML, JSON and TOML as one kind of tree, in which each value knows its line."""

from __future__ import annotations

import json
import re
import tomllib
from collections.abc import Iterator
from typing import Any

import attrs

from ...errors import ChartError
from ...extras import import_extra
from .. import limits
from ..problems import Problems, Unreadable, quote
from ..text import as_name, character_name, line_of, odd_yaml_space, tidy

_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[\[\]{}\n]|[^\s,:\[\]{}"]+')
_TOML_TOKEN = re.compile(
    r'"""(?:[^"\\]|\\[\s\S]|"(?!""))*+"{0,5}'
    r"|'''(?:[^']|'(?!''))*+'{0,5}"
    r"""|"(?:[^"\\\n]|\\.)*+"?|'[^'\n]*+'?|#.*|[\[\]{},=.\n]|[^\s\[\]{},=."'#]+"""
)
# YAML 1.2's scalars, in which `on`, `off` and `no` are words and `1:30` is not a number.
_YAML_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_YAML_INT = re.compile(r"[-+]?[0-9]{1,300}")
_YAML_BASED = re.compile(r"0x[0-9a-fA-F]{1,250}|0o[0-7]{1,300}")
_YAML_NOT_FINITE = re.compile(r"[-+]?\.inf|\.nan", re.IGNORECASE)
_YAML_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]{1,300}(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_YAML_TAGS = {f"tag:yaml.org,2002:{kind}" for kind in ("str", "map", "seq")}

Path = tuple[str | int, ...]


@attrs.define(eq=False)
class Value:
    """A scalar, a list of values or a dict of them. A dict's entry has the line of its key."""

    content: Any
    line: int
    written: str | None = None  # a YAML scalar as typed, since a state may be called `1.10`
    size: int = 1
    depth: int = 0

    def text(self) -> str:
        """A scalar as text."""
        if isinstance(self.content, str):
            return self.content
        if isinstance(self.content, dict | list):
            kind = "list" if isinstance(self.content, list) else "mapping"
            raise ChartError(f"there is a {kind} here. Write a single value, in quotes if need be.")
        if self.written is not None:
            return self.written
        return "" if self.content is None else json.dumps(self.content)

    def name(self) -> str:
        return as_name(self.text())

    def items(self) -> list[Value]:
        """A list's items; anything else stands for a list of itself."""
        if self.content is None:
            return []
        return self.content if isinstance(self.content, list) else [self]

    def entries(self, what: str) -> dict[str, Value]:
        if self.content is not None and not isinstance(self.content, dict):
            raise ChartError(f"{what} is {quote(self.plain())}. Write keys with their values.")
        return dict(self.content or {})

    def walk(self) -> Iterator[Value]:
        """This value and all inside it."""
        waiting = [self]
        while waiting:
            yield (value := waiting.pop())
            if isinstance(content := value.content, dict | list):
                waiting += reversed(content.values() if isinstance(content, dict) else content)

    def plain(self) -> Any:
        """As fresh built-in containers."""
        if self.depth > limits.DATA_NESTING:
            raise ChartError(f"this value is nested over {limits.DATA_NESTING} deep. Flatten it.")
        if isinstance(self.content, dict):
            return {key: value.plain() for key, value in self.content.items()}
        if isinstance(self.content, list):
            return [value.plain() for value in self.content]
        return self.content


class _Tree:
    """Builds values from a stream of keys, scalars and brackets, within the limits."""

    def __init__(self, problems: Problems) -> None:
        self.problems = problems
        self.open = [Value([], 1)]  # the unfinished collections; the first holds the documents
        self.count = limits.Tally(limits.VALUES, "values")
        self.keys: list[Value | None] = [None]  # for each of `open`, a key that awaits its value

    def begin(self, value: Value) -> None:
        limits.check_nesting(len(self.open))
        self.open.append(value)
        self.keys.append(None)

    def end(self) -> Value:
        self.keys.pop()
        self.add(value := self.open.pop())
        return value

    def add(self, value: Value, cost: int = 1) -> None:
        self.count.add(cost)
        limits.check_nesting(len(self.open) + value.depth - 1)
        parent, key = self.open[-1], self.keys[-1]
        parent.size += value.size
        parent.depth = max(parent.depth, value.depth + 1)
        if isinstance(parent.content, list):
            parent.content.append(value)
        elif key is None:
            self.keys[-1] = value
        else:
            self.keys[-1] = None
            with self.problems.at(self.problems.line(key.line)):
                if (name := key.text()) in parent.content:
                    first = parent.content[name].line
                    raise ChartError(f"{quote(name)} is already on line {first}. Keep only one.")
                parent.content[name] = attrs.evolve(value, line=key.line)


def read_json(text: str, problems: Problems) -> Value:
    try:
        json.loads(text)  # only to check the syntax, since it gives no lines
    except RecursionError:
        limits.check_nesting(limits.NESTING + 1)
    except ValueError as error:
        raise Unreadable(
            getattr(error, "lineno", None),
            f"not valid JSON: {getattr(error, 'msg', error)}. JSON needs double quotes, "
            "and allows no comments and no comma before a closing bracket.",
        ) from None
    tree, line = _Tree(problems), 1
    for match in _JSON_TOKEN.finditer(text):
        if (token := match[0]) == "\n":
            line += 1
        elif token in "[{":
            tree.begin(Value([] if token == "[" else {}, line))
        elif token in "]}":
            tree.end()
        else:
            scalar = json.loads(token)
            if isinstance(scalar, str) and re.search("[\ud800-\udfff]", scalar):
                raise Unreadable(line, f"{quote(scalar)} has half a character. Mend its \\u.")
            tree.add(Value(scalar, line))
    return tree.open[0].items()[0]


def read_yaml(text: str, problems: Problems) -> Value:
    yaml = import_extra("yaml", "yaml", "Reading YAML")
    odd_space = odd_yaml_space(text)
    try:
        # Only the parser is used, so no tag can ever construct an object.
        events = yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        documents = _compose(yaml, events, problems)
    except yaml.YAMLError as error:
        if odd_space:
            raise odd_space from None
        mark = getattr(error, "problem_mark", None)
        if isinstance(error, yaml.reader.ReaderError):
            character = chr(error.character)
            line = line_of(text, text.find(character))
            raise Unreadable(
                line, f"YAML allows no {character_name(character)}. Remove it."
            ) from None
        reason = getattr(error, "problem", "")
        raise Unreadable(
            mark and mark.line + 1,
            f"not valid YAML: {reason}. Indent with spaces, close every bracket, "
            'and quote text that starts with a sign or has a colon, such as "*". '
            "Inside {...}, also quote an expression that has a comma or a [.",
        ) from None
    if odd_space:
        mappings = (
            v.content for top in documents for v in top.walk() if isinstance(v.content, dict)
        )
        if any(key[:1].isspace() for mapping in mappings for key in mapping):
            raise odd_space  # The space was meant as indentation, so a key is at the wrong depth.
        problems.warn(problems.line(odd_space.line), str(odd_space), explains_errors=True)
    documents = [document for document in documents if document.content is not None]
    if len(documents) > 1:
        raise Unreadable(documents[1].line, "a second document starts here. Keep one chart a file.")
    return documents[0] if documents else Value(None, 1)


def _compose(yaml: Any, events: Iterator[Any], problems: Problems) -> list[Value]:
    tree = _Tree(problems)
    anchors: dict[str, Value] = {}
    waiting: list[str | None] = []
    for event in events:
        line = event.start_mark.line + 1
        if (tag := getattr(event, "tag", None)) and tag not in _YAML_TAGS:
            problems.add(problems.line(line), f"the tag {quote(tag)} is not read. Quote the text.")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise Unreadable(line, f"no finished value has the anchor &{event.anchor}. Add it.")
            tree.add(anchors[event.anchor], anchors[event.anchor].size)
        elif isinstance(event, yaml.ScalarEvent):
            content = event.value if event.style or tag else _yaml_scalar(event.value)
            # Long text weighs more, so that aliases of it cannot multiply it without bound.
            value = Value(content, line, event.value, size=1 + len(event.value) // 50)
            tree.add(value)
            anchors[event.anchor] = value
        elif isinstance(event, yaml.CollectionStartEvent):
            tree.begin(Value({} if isinstance(event, yaml.MappingStartEvent) else [], line))
            waiting.append(event.anchor)
        elif isinstance(event, yaml.CollectionEndEvent):
            _merge(tree.open[-1], problems)
            anchors[waiting.pop() or ""] = tree.end()
    return tree.open[0].items()


def _merge(value: Value, problems: Problems) -> None:
    if isinstance(value.content, dict) and "<<" in value.content:
        with problems.at(problems.line(value.line)):
            for other in value.content.pop("<<").items():
                for key, entry in other.entries("what << merges").items():
                    value.content.setdefault(key, entry)


def _yaml_scalar(written: str) -> object:
    text = tidy(written)
    if text.lower() in _YAML_WORDS:
        return _YAML_WORDS[text.lower()]
    if _YAML_INT.fullmatch(text):
        return int(text)
    if _YAML_BASED.fullmatch(text):
        return int(text, 0)
    if _YAML_NOT_FINITE.fullmatch(text):
        return float(text.replace(".", ""))
    return float(text) if _YAML_FLOAT.fullmatch(text) else written


def read_toml(text: str, problems: Problems) -> Value:
    tokens = _toml_tokens(text)
    try:
        document = tomllib.loads(text)
    except ValueError as error:
        found = re.search(r"at line (\d+)", str(error))
        raise Unreadable(
            int(found[1]) if found else text.rstrip().count("\n") + 1,
            f"not valid TOML: {error}. Quote all text, and give each key once.",
        ) from None
    tree, lines = _Tree(problems), _toml_lines(tokens)

    def add(content: object, path: Path, line: int) -> None:
        line = lines.get(path, line)
        if path and isinstance(path[-1], str):
            tree.add(Value(path[-1], line))
        if isinstance(content, dict | list):
            tree.begin(Value(type(content)(), line))
            for step, item in content.items() if isinstance(content, dict) else enumerate(content):
                add(item, (*path, step), line)
            tree.end()
        else:
            tree.add(Value(content if isinstance(content, int | float) else str(content), line))

    add(document, (), 1)
    return tree.open[0].items()[0]


def _toml_tokens(text: str) -> list[tuple[str, int]]:
    """Each token with its line. Checks the limits too, as tomllib is slow on deep nesting."""
    tokens: list[tuple[str, int]] = []
    line, dots, brackets, cost = 1, 0, 0, 0
    for match in _TOML_TOKEN.finditer(text):
        token = match[0]
        dots = 0 if token in "\n,=" else dots + (token == ".")
        brackets += (token in "[{") - (token in "]}")
        limits.check_nesting(max(dots, brackets))
        cost += 1 + dots // 4
        limits.check(cost // 2, limits.VALUES, "values")
        if token[0] != "#":
            tokens.append((token, line))
        line += token.count("\n")
    return tokens


def _toml_lines(tokens: list[tuple[str, int]]) -> dict[Path, int]:
    """Where each table, key and array item of a valid document begins. tomllib does not say."""
    lines: dict[Path, int] = {}
    lengths: dict[Path, int] = {}  # of the arrays of tables
    left = [("", 0), *reversed(tokens)]

    def read_key(path: Path) -> Path:
        while (token := left.pop())[0] not in "=]":
            if token[0] != ".":
                if path in lengths:
                    path = (*path, lengths[path] - 1)
                quoted = token[0][0] in "\"'"
                path = (*path, tomllib.loads(f"k={token[0]}")["k"] if quoted else token[0])
                lines.setdefault(path, token[1])
        return path

    def read_value(path: Path) -> None:
        opening, line = left.pop()
        lines.setdefault(path, line)
        if opening not in "[{":
            while left[-1][0] not in ",]}\n":
                left.pop()
            return
        index = 0
        while (token := left[-1][0]) not in "]}":
            if token in ",\n":
                left.pop()
            else:
                read_value((*path, index) if opening == "[" else read_key(path))
                index += 1
        left.pop()

    table: Path = ()
    while token := left[-1][0]:
        if token in "\n]":
            left.pop()
        elif token != "[":
            read_value(read_key(table))
        elif left.pop() and left[-1][0] != "[":
            table = read_key(())
        else:
            line = left.pop()[1]
            array = read_key(())
            lengths[array] = lengths.get(array, 0) + 1
            lines[table := (*array, lengths[array] - 1)] = line
    return lines
