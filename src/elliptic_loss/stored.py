"""The base class of everything that a stored file holds as JSON."""

from msgspec import Struct


class Record(Struct, forbid_unknown_fields=True):
    """A plain value that msgspec writes as JSON, and checks against its annotations when it reads it back.

    Files outlive releases, so a new field needs a default that means what the files without it meant, and
    that default never changes. Any other change needs a step in `model.migrations`.
    """
