"""Every method, by name."""

from elliptic_loss.errors import check_choice
from elliptic_loss.methods.base import Method
from elliptic_loss.methods.dro import ChiSquareDORO, ChiSquareDRO, CVaRDORO, CVaRDRO, GroupDRO
from elliptic_loss.methods.elliptic import Elliptic, EllipticIW, NoisyMixup
from elliptic_loss.methods.erm import ERM, JTT, Balanced
from elliptic_loss.methods.mixup import UMIX, CMixup, Mixup

_MIXING = (Mixup, NoisyMixup, CMixup)
_ROBUST = (CVaRDRO, ChiSquareDRO, CVaRDORO, ChiSquareDORO)
_BASELINES = (ERM, Balanced, *_MIXING, *_ROBUST, JTT, UMIX, GroupDRO)
METHODS: dict[str, type[Method]] = {method.name: method for method in (*_BASELINES, Elliptic, EllipticIW)}


def make_method(
    name: str, sigma: float | None, drift: float | None, pairing: str | None, weighting: str
) -> Method:
    """Return the named method. None leaves a setting to be chosen; only bridges have these settings."""
    method = METHODS[check_choice("method", name, METHODS)]
    if not issubclass(method, Elliptic):
        return method()
    # Girsanov's weight is a sum along the path, so it needs several times on each.
    return method(sigma, drift, pairing, weighting, steps=3 if weighting == "girsanov" else 1)
