"""Sets of names that are joined pair by pair."""


class Groups:
    """Union-find."""

    def __init__(self) -> None:
        self.parents: dict[str, str] = {}

    def root(self, name: str) -> str:
        while (parent := self.parents.setdefault(name, name)) != name:
            self.parents[name] = name = self.parents[parent]
        return name

    def join(self, first: str, second: str) -> None:
        self.parents[self.root(first)] = self.root(second)
