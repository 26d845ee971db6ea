"""Custom properties, as Python values that cannot change, with the defaults of their classes.

A map holds only the values that the designer has changed. The rest are in the project's file.
"""

import math
from typing import Any

from ...maps.level import Properties
from .fields import Fields, as_flag, as_number, deeper, quote, within
from .files import Files, follow


class PropertyReader:
    """Wherever a method takes a `file`, that holds the properties, and their paths start there."""

    def __init__(self, files: Files, project: str | None) -> None:
        self._files = files
        self._project = ""
        self._classes: dict[str, dict[str, Fields]] = {}  # the members of each, by name
        self._defaults: dict[str, dict[str, Any]] = {}
        for name in files.nearest_projects() if project is None else [project]:
            with within(f"project {quote(name)}"):
                classes = self._read_classes(name)
            if self._classes and classes and _raw(classes) != _raw(self._classes):
                raise ValueError(
                    f"the projects {quote(self._project)} and {quote(name)} have different "
                    "classes. Name the map's own in project=."
                )
            if classes:
                self._project, self._classes = name, classes

    def _read_classes(self, name: str) -> dict[str, dict[str, Fields]]:
        project = self._files.read_linked(name, "project")
        types = project.children("propertyTypes")
        # Tiled names this file before it has written it.
        if self._files.exists(older := follow(project.text("objectTypesFile"), name)):
            with within(f"object types {quote(older)}"):
                types += self._files.read_linked(older, "project").children("propertyTypes")
        return {
            each.text("name"): {member.text("name"): member for member in each.children("members")}
            for each in types
            if each.text("type") == "class"
        }

    def defaults(self, class_name: str, depth: int = 0) -> dict[str, Any]:
        if class_name not in self._defaults:
            with within(f"class {quote(class_name)} in {quote(self._project)}"):
                members = list(self._classes.get(class_name, {}).values())
                self._defaults[class_name] = self._values(members, self._project, depth)
        self._files.budget.parts.spend(len(self._defaults[class_name]))
        return self._defaults[class_name]

    def own(self, owner: Fields, file: str, depth: int = 0) -> dict[str, Any]:
        """Without the defaults of the owner's class."""
        if isinstance(by_name := owner.get("properties", []), dict):  # JSON before Tiled 1.2
            types = owner.child("propertytypes")
            entries = [
                Fields({"name": name, "type": types.text(name), "value": value}, "a property")
                for name, value in by_name.items()
            ]
        else:
            entries = owner.children("properties")
        return self._values(entries, file, depth)

    def of_map_or_layer(self, owner: Fields) -> dict[str, Any]:
        return self.defaults(owner.text("class")) | self.own(owner, "")

    def _values(self, entries: list[Fields], file: str, depth: int) -> dict[str, Any]:
        values = {}
        for entry in entries:
            name = entry.text("name", None)
            with within(f"property {quote(name)}"):
                values[name] = self._typed(entry, file, depth)
        return values

    def _typed(self, entry: Fields, file: str, depth: int) -> Any:
        value = entry.get("value", "")
        match kind := entry.text("type"):
            case "bool":
                return as_flag(value or False)
            case "int" | "object" | "float":
                number = as_number(value or 0)
                if math.isnan(number) or not (kind == "float" or number.is_integer()):
                    raise ValueError(f"{quote(value)} is not of its type, {kind}.")
                return number if kind == "float" else int(number)
            case "file":
                return follow(entry.text("value"), file)
            case "class" if isinstance(value, dict) or not value:
                return self._instance(entry, value or {}, file, deeper(depth))
        return self._frozen(value, file, depth)

    def _instance(self, entry: Fields, bare: dict[str, Any], file: str, depth: int) -> Properties:
        """XML gives each member its type. JSON has `bare` values, whose types are in the class."""
        name = entry.text("propertytype") or entry.text("propertyType")
        members = self._classes.get(name, {})
        entries = [
            Fields((members[key].raw if key in members else {}) | {"name": key, "value": value}, "")
            for key, value in bare.items()
        ]
        given = self._values(entries, file, depth) | self.own(entry, file, depth)
        return Properties.of(self.defaults(name, depth) | given)

    def _frozen(self, value: object, file: str, depth: int) -> Any:
        """Each item of a list has a type."""
        if isinstance(value, dict):
            items = value.items()
            return Properties.of({k: self._frozen(item, file, deeper(depth)) for k, item in items})
        if isinstance(value, list):
            return tuple(
                self._typed(Fields(item, "an item"), file, deeper(depth))
                if isinstance(item, dict) and "value" in item
                else self._frozen(item, file, deeper(depth))
                for item in value
            )
        return value


def _raw(classes: dict[str, dict[str, Fields]]) -> object:
    return {name: [member.raw for member in members.values()] for name, members in classes.items()}
