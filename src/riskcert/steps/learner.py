"""Proposing steps from the rows seen so far. A poor proposal costs rows, never validity."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from riskcert.bands.envelope import Envelope
from riskcert.bands.linear import LinearProblem
from riskcert.bands.regions import Region
from riskcert.core.types import Floats
from riskcert.metrics.losses import Loss, as_loss
from riskcert.steps.preconditioner import Preconditioner
from riskcert.steps.rows import TrainingRows

_KEPT_VALUES, _KEPT_ROWS = 1 << 22, 1 << 14
_ITERATIONS = 8
_PROBES = 12  # Sums of the gradients under random signs, which measure their noise.
_RIDGE = 2.0  # Times the largest squared change in loss, over the horizon.
_PARTS = (1.0, 0.8, 0.6, 0.45, 0.3, 0.2, 0.1)
_PROVABLE = 6.0  # A gain under this many ranges per horizon is unlikely to be proved.


@dataclass(frozen=True)
class Proposal:
    """`first` follows the gradient at the incumbent; `full` goes on to the optimum.

    Both are multiplied by `shrink`, the estimated share of the squared gradient that is signal,
    and may lie outside the region. `signal_ratio` is the ratio of signal to noise per unit seen.
    """

    first: Floats
    full: Floats
    shrink: float
    signal_ratio: float

    def shrink_at(self, seen: int) -> float:
        """What `shrink` is expected to be once that many units have been seen."""
        return 1 - 1 / (1 + self.signal_ratio * seen)


class Learner:
    """Reads each row once. The gradient uses every row; the curvature, a bounded number of them.

    `horizon` is the number of units there will be in all. The ridge that it sets keeps proposals
    out of directions in which the envelope is too wide for that many units to prove anything.
    """

    def __init__(
        self, problem: LinearProblem, region: Region, envelope: Envelope, horizon: int
    ) -> None:
        self.region, self.horizon = region, horizon
        self.shape, self.d = problem.theta.shape, problem.d
        self.loss = _surrogate(problem)
        slope = envelope.slope(problem, 0.0) if self.loss is problem.loss else 1.0
        self.ridge = _RIDGE * min(slope, 1e30) ** 2 * envelope.form() / horizon
        self.seen = 0
        self._total = np.zeros(self.d)
        self._parts: list[TrainingRows] = []
        self._kept_values = self._kept_rows = 0
        self._measured_on = 0
        self._length = 1.0
        self._untested = np.empty((0, self.d))
        self._depth = _ITERATIONS

    def read(self, problem: LinearProblem) -> Iterator[tuple[LinearProblem, Floats]]:
        """Take in these rows, and yield each chunk with its slopes.

        What is kept is decided for pieces of a fixed number of units, not for chunks, whose size
        depends on how sparse the unread rows are.
        """
        is_dense = isinstance(problem.take(slice(1)).X, np.ndarray)
        size = min(max((1 << 18) // self.shape[0], 256), 8192) if is_dense else 8192
        most_rows = max(_KEPT_ROWS, 16 * self.d)
        for start in range(0, problem.units, size):
            keep = self._kept_values < _KEPT_VALUES and self._kept_rows < most_rows
            tests = []
            for part in problem.take(slice(start, start + size)).chunks():
                rows = TrainingRows.of(part, self.loss)
                self._total += rows.gradient_sum(rows.slopes)
                self.seen += part.units
                if keep:
                    self._parts.append(rows)
                    self._kept_values += rows.X.size
                    self._kept_rows += part.n
                if len(self._untested) > 1:
                    tests.append(rows.changes(self.loss, self._untested))
                yield part, rows.slopes
            if tests:
                self._depth, self._untested = _deepest_sound(np.hstack(tests)), self._untested[:0]

    def fit(self, problem: LinearProblem) -> "Learner":
        """Take in all these rows, holding some back to test a first proposal."""
        cut = problem.units - problem.units // 4
        deque(self.read(problem.take(slice(cut))), maxlen=0)
        if problem.units - cut >= 100:
            self.propose()
        deque(self.read(problem.take(slice(cut, None))), maxlen=0)
        return self

    @property
    def kept(self) -> TrainingRows:
        if len(self._parts) > 1:
            self._parts = [TrainingRows.joined(self._parts)]
        return self._parts[0]

    def propose(self) -> Proposal:
        kept = self.kept
        if kept.units > 1.3 * self._measured_on:
            self._measure(kept)
        gradient, noise = self._total / self.seen, self._noise / self.seen
        # Plan for no less than about the weakest signal that the horizon could prove.
        least = (5 + 2 * math.sqrt(self._freedom)) / self._freedom * self.seen / self.horizon
        ratio = max(float(gradient @ self.metric.solve(gradient)) / noise - 1, least)
        shrink = ratio / (1 + ratio)
        steps = shrink * np.array(self._descend(gradient, noise, shrink) or [np.zeros(self.d)])
        self._untested = steps
        return Proposal(steps[0], steps[: self._depth][-1], shrink, ratio / self.seen)

    def _descend(self, gradient: Floats, noise: float, shrink: float) -> list[Floats]:
        """Conjugate gradient iterates, until they fit noise or grow too long to be proved."""
        kept = self.kept
        # On the kept rows, this tilt makes the objective's gradient at zero that of all rows.
        tilt = gradient - kept.gradient_sum(kept.slopes) / kept.units
        steps: list[Floats] = []
        step = direction = np.zeros(self.d)
        scores, gain, last, floor = kept.scores, 0.0, math.inf, 0.0
        for _ in range(_ITERATIONS):
            steepest = -self.metric.solve(gradient)
            size = -float(gradient @ steepest)
            direction = steepest + size / last * direction
            promise, last = -float(gradient @ direction), size
            if not (promise > 0 and size > floor):
                break
            moves = kept.X @ direction.reshape(self.shape)
            length = self._line_search(scores, moves, direction, promise, float(tilt @ direction))
            for part in _PARTS:  # Go as far along this direction as the gain can be proved.
                gained = gain + promise * length * part * (1 - part / 2)
                most = self._range(step + part * length * direction)
                if not steps or shrink * gained * self.horizon >= _PROVABLE * most:
                    break
            else:
                break
            length *= part
            step, scores, gain = step + length * direction, scores + length * moves, gained
            steps.append(step)
            if part < 1:
                break
            slopes = self.loss.derivative(kept.y, scores, 1)
            gradient = tilt + kept.gradient_sum(slopes) / kept.units
            # How far the slopes have turned is known from the kept rows only, which adds noise.
            turned = float(np.square(slopes - kept.slopes).sum() / np.square(kept.slopes).sum())
            floor = noise * (0.5 + 2 * turned * (self.seen / kept.units - 1))
        return steps

    def _range(self, step: Floats) -> float:
        """About the largest change in loss that the envelope allows under `step`."""
        columns = step.reshape(len(self.ridge), -1)
        ridged = self.ridge @ columns if self.ridge.ndim == 2 else self.ridge[:, None] * columns
        return math.sqrt(max(float(np.vdot(columns, ridged)), 0.0) * self.horizon / _RIDGE)

    def changes(self, steps: Floats) -> Floats:
        """The kept units' changes in (surrogate) loss: shape (m, units)."""
        return self.kept.changes(self.loss, steps)

    def three_lengths(self, proposal: Proposal) -> Floats:
        """A short, a middling and a full step of the region. The short one is proved soonest."""
        steps = 0.18 * proposal.first, 0.6 * proposal.full, proposal.full
        return np.array([self.project(step) for step in steps])

    def project(self, step: Floats) -> Floats:
        """A step of the region that resembles `step`; the null step if none is found."""
        if not np.linalg.norm(step) < math.inf:
            return np.zeros(self.d)
        step = self.metric.nearest(step)
        if self.region.feasible is None or self.region.contains(step[None])[0]:
            return step
        # `feasible` only answers yes or no: try shorter steps, and adding one axis at a time.
        fractions = 0.7 ** np.arange(12)[:, None]
        gradient, span = self._total / self.seen, self.metric.span
        size, slope = (step, gradient) if span is None else (step @ span, gradient @ span)
        built = np.zeros(self.d)
        for axis in np.argsort(size * slope)[:256]:
            along = np.eye(1, self.d, axis)[0] if span is None else span[:, axis]
            tries = built + fractions * size[axis] * along
            built = np.vstack([tries[self.region.contains(tries)], built])[0]
        tries = np.vstack([fractions * step, fractions * built, 0 * step])
        tries = tries[self.region.contains(tries)]
        return tries[self.changes(tries).mean(axis=1).argmin()]

    def _measure(self, kept: TrainingRows) -> None:
        """Set the metric, and the size and degrees of freedom of one unit's noise in it."""
        self._measured_on = units = kept.units
        steepness = np.square(kept.slopes).reshape(len(kept.y), -1).mean(axis=1)
        weights = kept.weights * (steepness + np.average(steepness, weights=kept.weights + 1e-300))
        weights *= len(weights) / units / 2
        prior = min(len(self.ridge), self.region.dimension(self.d)) / len(weights) / 4
        self.metric = Preconditioner(kept.X, weights, self.ridge, self.region, self.d, prior)
        signs = np.random.default_rng(0).integers(2, size=(units, _PROBES))[kept.unit] * 2.0 - 1
        flipped = (signs * kept.weights[:, None])[:, :, None] * kept.slopes.reshape(
            len(signs), 1, -1
        )
        sums = (kept.X.T @ flipped.reshape(len(signs), -1)).reshape(self.shape[0], _PROBES, -1)
        probes = sums.transpose(1, 0, 2).reshape(_PROBES, -1)
        products = probes @ np.array([self.metric.solve(probe) for probe in probes]).T / units
        self._noise = max(float(np.trace(products)) / _PROBES, 1e-150)
        overlap = np.square(products[np.triu_indices(_PROBES, 1)] / self._noise).mean()
        self._freedom = 1 / min(max(float(overlap), 1 / self.d), 1.0)

    def _line_search(
        self, scores: Floats, moves: Floats, direction: Floats, promise: float, tilt: float
    ) -> float:
        """Roughly where the objective stops falling, given that it starts with slope -promise."""
        kept = self.kept
        weighted = (moves.T * (kept.weights / kept.units)).T
        farthest = 30 * self.region.radius / float(np.linalg.norm(direction))
        low, high, at_low, at_high = 0.0, math.inf, -promise, math.inf
        length = min(self._length, farthest)
        for _ in range(40):
            slopes = self.loss.derivative(kept.y, scores + length * moves, 1)
            slope = tilt + float(np.vdot(slopes, weighted))
            if abs(slope) < 0.1 * promise or (slope < 0 and length == farthest):
                break
            if slope < 0:
                low, at_low = length, slope
            else:
                high, at_high = length, slope if slope < math.inf else math.inf
            if high < 1.1 * low:
                break
            if math.isinf(high):
                length = min(length * promise / max(promise + slope, promise / 4), farthest)
            else:
                length = low + (high - low) * min(max(at_low / (at_low - at_high), 0.2), 0.8)
        self._length = length
        return length


def _deepest_sound(changes: Floats) -> int:
    """How many iterates to trust, given the changes that the last ones made on fresh units."""
    behind = changes - changes[np.nan_to_num(changes.mean(axis=1), nan=np.inf).argmin()]
    sound = behind.mean(axis=1) <= behind.std(axis=1) / math.sqrt(changes.shape[1])
    return _ITERATIONS if sound[-1] else int(np.flatnonzero(sound).max(initial=0)) + 1


def _surrogate(problem: LinearProblem) -> Loss:
    """A loss with useful derivatives: the problem's own, or log loss in place of an error rate."""
    if problem.loss.convex or problem.loss.target not in ("sign", "class"):
        return problem.loss
    return as_loss("log").on_scores(multiclass=problem.theta.ndim == 2)
