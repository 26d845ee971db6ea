"""Finds something by an actor's address, which is its id or its name."""

from typing import Generic, TypeVar

from ..chart.ids import ActorId, Address

Entry = TypeVar("Entry")


class Directory(Generic[Entry]):
    def __init__(self) -> None:
        self.by_id: dict[ActorId, Entry] = {}
        self.by_name: dict[str, Entry] = {}

    def find(self, who: Address) -> Entry | None:
        return self.by_name.get(who) if isinstance(who, str) else self.by_id.get(who)

    def add(self, actor: ActorId, name: str | None, entry: Entry) -> None:
        self.by_id[actor] = entry
        if name is not None:
            self.by_name[name] = entry

    def remove(self, actor: ActorId, name: str | None) -> None:
        """Its name stays if another has taken it over."""
        entry = self.by_id.pop(actor, None)
        if name is not None and entry is not None and self.by_name.get(name) is entry:
            del self.by_name[name]
