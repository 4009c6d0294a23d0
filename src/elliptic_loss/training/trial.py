"""The record of one candidate."""

from msgspec.structs import replace

from elliptic_loss.stored import Record

_USUAL = (("prob", 1), ("neighbours", 0), ("adjusted", 0), ("drift", 0), ("tuned", 0), ("tuned", 1))


class Trial(Record):
    """One candidate's hyperparameters, and how it did.

    Attributes:
        settings: The hyperparameters. Bridges have `sigma` and `prob`, and a `prob` of 0 is no bridge. Those
            that were `tuned` in training are as they ended.
        validation_loss: On the held-out rows, or None if it diverged.
        weight: Its share of the model.
        dropped: Whether it was stopped early, so that its loss is not on a par with the others.
        linear: Whether its network is a linear head.
    """

    settings: dict[str, float]
    validation_loss: float | None
    weight: float = 0.0
    dropped: bool = False
    linear: bool = False

    def shown(self) -> "Trial":
        """Return it in the report's terms, where σ = 0 stands for no bridge."""
        settings = {name: value for name, value in self.settings.items() if (name, value) not in _USUAL}
        if settings.get("sigma") == 0:
            adjusted = {"adjusted": 1.0} if "adjusted" in settings else {}
            settings = ({"noise": 0.0} if self.settings["prob"] else {"sigma": 0.0}) | adjusted
        return replace(self, settings={"linear": 1.0} | settings if self.linear else settings)
