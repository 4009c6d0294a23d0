"""Every kind of column, in the order in which they are tried. The last takes whatever is left."""

from pkgutil import resolve_name

from elliptic_loss.features.base import Column

_MODULES = (
    "image:ImageColumn",
    "vector:VectorColumn",
    "number:NumberColumn",
    "date:DateColumn",
    "text:TextColumn",
    "category:CategoryColumn",
)
KINDS: tuple[type[Column], ...] = tuple(resolve_name(f"{__package__}.{name}") for name in _MODULES)
