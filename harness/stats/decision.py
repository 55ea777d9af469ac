"""From a held-out difference to `adopt` or `keep`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from harness.stats.paired import Difference
from harness.util.text import signed

Outlook = Literal["proven", "likely", "no_gain", "blocked"]
MORE_QUERIES = "More judged queries can tell."
_LIKELY = 0.3  # The two-sided p-value below which an unproven gain is called likely: about one standard error.


@dataclass(frozen=True, slots=True)
class Decision:
    """The verdict, and why."""

    outlook: Outlook
    reason: str
    alpha_used: float  # What the two-sided p-value had to beat.

    @property
    def verdict(self) -> Literal["adopt", "keep"]:
        return "adopt" if self.outlook == "proven" else "keep"


def alpha_for_look(looks: int, alpha: float = 0.05) -> float:
    """The two-sided level for the `looks`-th candidate on one set of held-out queries.

    Only the upper tail adopts, so look k risks alpha / (k (k + 1)), and all looks together risk alpha.
    """
    if looks < 1:
        raise ValueError("Looks are counted from 1.")
    return 2 * alpha / (looks * (looks + 1))


def decide(
    difference: Difference,
    *,
    metric: str,
    changed: bool,
    looks: int = 1,
    alpha: float = 0.05,
    min_gain: float = 0.0,
    vetoes: Sequence[str] = (),
    queries: str = "validation",
) -> Decision:
    """Adopt a gain that passes the test at this look's level, reaches `min_gain` and breaks no guardrail."""
    level = alpha_for_look(looks, alpha)
    if not changed:
        return Decision("no_gain", "No gain. No setting beat the baseline reliably on the training queries.", level)
    if not difference.wins and not difference.losses:
        return Decision("no_gain", f"No gain. The tuned settings changed {metric} on no {queries} query.", level)

    found = (
        f"{metric} changed by {signed(difference.gain)} on {difference.queries:,} {queries} "
        f"{'query' if difference.queries == 1 else 'queries'} ({100 * (1 - difference.alpha):.4g}% interval "
        f"{signed(difference.low)} to {signed(difference.high)}, {_p(difference.p_value)})"
    )
    if vetoes:
        others = f" ({len(vetoes) - 1} more failed too.)" if len(vetoes) > 1 else ""
        return Decision("blocked", f"{found}, and a guardrail failed. {vetoes[0]}{others}", level)
    if difference.gain <= 0:
        outcome = "worse" if difference.high < 0 else "no better"
        return Decision("no_gain", f"No gain. {found}: the tuned settings did {outcome} than the baseline.", level)
    if difference.gain < min_gain:
        return Decision("blocked", f"{found}, less than the {min_gain:g} that was asked for.", level)
    if difference.p_value < level:
        return Decision("proven", f"{found}, more than chance explains.", level)
    if difference.p_value >= _LIKELY:
        return Decision("no_gain", f"No gain that stands out from chance. {found}.", level)
    doubt = "which could be chance"
    if looks > 1:
        doubt = f"but candidate number {looks} on these queries needs p < {level:.2g}"
    return Decision("likely", f"A likely gain, not yet proven. {found}, {doubt}. {MORE_QUERIES}", level)


def _p(value: float) -> str:
    return "p < 0.0001" if value < 0.0001 else f"p = {value:.2g}"
