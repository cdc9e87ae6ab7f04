"""How long work tells whoever is watching."""


class Progress:
    """Tells no one. The command line and the flows each have their own."""

    def start(self, label: str, total: float | None) -> None:
        """Begin a step of `total` units of work, or of an unknown amount."""

    def advance(self, amount: float) -> None:
        """May be called from any thread."""

    def note(self, message: str) -> None:
        """Something that the user should read now."""


UNWATCHED = Progress()
