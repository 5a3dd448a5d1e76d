"""What an output must meet to count as its counterpart's equal."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.lint.project.run_results import EVERY_OUTPUT, number
from onnx_lsp.lint.project.settings import Settings
from onnx_lsp.running.numbers.deviations import Deviation, Tolerance, is_beyond, rtol_of
from onnx_lsp.text.syntax.spelling import did_you_mean

_JUST_TOO_MUCH = 1.1  # the share of an output that must be equal, and is not


class ThresholdError(OnnxLspError):
    """A threshold does not fit the model."""


@dataclass(frozen=True)
class Criteria:
    """Thresholds go by the name of an output. Where one applies, it takes the place of the default tolerance."""

    tolerance: Tolerance = Tolerance()  # noqa: RUF009
    max_error: Mapping[str, float] = field(default_factory=dict)
    min_cosine: Mapping[str, float] = field(default_factory=dict)
    min_snr: Mapping[str, float] = field(default_factory=dict)
    interface: bool = True  # whether a change that breaks callers counts
    rtols: Mapping[str, float | None] = field(default_factory=dict)  # what the types behind each output allow
    rounding: float = 0.0  # the relative error by which two runtimes may part, where nothing else is asked for

    def tolerance_of(self, output: str) -> Tolerance:
        return (
            self.tolerance if self.tolerance.rtol is not None else self.tolerance._replace(rtol=self.rtols.get(output))
        )

    @property
    def allows_approximation(self) -> bool:
        """Says whether the user accepts more than rounding."""
        is_loose = bool(self.tolerance.atol) or (self.tolerance.rtol or 0.0) > (rtol_of(["float"]) or 0.0)
        return is_loose or bool(self.max_error or self.min_cosine or self.min_snr)

    def goes_by_elements(self, output: str, deviation: Deviation) -> bool:
        return self.tolerance != Tolerance() or all(each is None for each in self._thresholds(output, deviation))

    def accepts(self, output: str, deviation: Deviation) -> bool:
        if self.rounding:
            return not is_beyond(deviation, self.rounding)
        is_outside = deviation.differs and (deviation.max_error is None or self.goes_by_elements(output, deviation))
        return not is_outside and not self.missed(output, deviation)

    def missed(self, output: str, deviation: Deviation) -> list[str]:
        """The thresholds that it does not meet, in words."""
        most, cosine, snr = self._thresholds(output, deviation)
        missed = []
        if most is not None and (deviation.max_error is None or deviation.max_error > most):
            missed.append(f"`max-error` is {number(most, 9)}")
        if cosine is not None and (deviation.cosine is None or deviation.cosine < cosine):
            missed.append(f"`min-cosine` is {number(cosine, 9)}")
        if snr is not None and (deviation.snr_db is None or deviation.snr_db < snr):
            missed.append(f"`min-snr` is {number(snr, 9)} dB")
        return missed

    def share_of_the_allowed(self, output: str, deviation: Deviation) -> float:
        """Returns the error's square over that of the threshold, since the squares of independent errors add up."""
        most, cosine, snr = self._thresholds(output, deviation)
        if deviation.max_error is None or deviation.cosine is None:
            return math.inf
        pairs = [] if most is None else [(deviation.max_error * deviation.max_error, most * most)]
        pairs += [] if cosine is None else [(1 - deviation.cosine, 1 - cosine)]
        pairs += [] if snr is None else [(deviation.relative * deviation.relative, 10 ** min(-snr / 10, 300))]
        shares = [error / allowed for error, allowed in pairs if allowed]
        return max(shares, default=0.0) if self.accepts(output, deviation) else max([*shares, _JUST_TOO_MUCH])

    def _thresholds(self, output: str, deviation: Deviation) -> list[float | None]:
        """Labels and counts must be equal, unless a threshold names them."""
        tables = self.max_error, self.min_cosine, self.min_snr
        return [table.get(output, None if deviation.is_exact else table.get(EVERY_OUTPUT)) for table in tables]


def criteria_of(settings: Settings, outputs: Sequence[str], *, interface: bool) -> Criteria:
    tables = settings.max_error, settings.min_cosine, settings.min_snr
    for name in (name for table in tables for name in table if name != EVERY_OUTPUT and name not in outputs):
        raise ThresholdError(f"a threshold names `{name}`, which is no output{did_you_mean(name, outputs)}")
    return Criteria(Tolerance(settings.rtol, settings.atol), *tables, interface)
