"""Every method, by name."""

from elliptic_loss.errors import check_choice
from elliptic_loss.methods.base import Method
from elliptic_loss.methods.c_mixup import CMixup
from elliptic_loss.methods.dro import ChiSquareDORO, ChiSquareDRO, CVaRDORO, CVaRDRO
from elliptic_loss.methods.elliptic import Elliptic
from elliptic_loss.methods.elliptic_iw import EllipticIW
from elliptic_loss.methods.erm import ERM, Balanced
from elliptic_loss.methods.group_dro import GroupDRO
from elliptic_loss.methods.jtt import JTT
from elliptic_loss.methods.mixup import Mixup
from elliptic_loss.methods.noisy_mixup import NoisyMixup
from elliptic_loss.methods.umix import UMIX

METHODS: dict[str, type[Method]] = {
    method.name: method
    for method in (
        ERM,
        Balanced,
        Mixup,
        NoisyMixup,
        CMixup,
        CVaRDRO,
        ChiSquareDRO,
        CVaRDORO,
        ChiSquareDORO,
        JTT,
        UMIX,
        GroupDRO,
        Elliptic,
        EllipticIW,
    )
}


def make_method(
    name: str, sigma: float | None = None, drift: float | None = None, pairing: str | None = None
) -> Method:
    """Return the named method. None leaves a setting to be chosen; only bridges have these three."""
    method = METHODS[check_choice("method", name, METHODS)]
    return method(sigma, drift, pairing) if issubclass(method, Elliptic) else method()
