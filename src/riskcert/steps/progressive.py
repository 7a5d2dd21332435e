"""Progressive validation: every unit first tests a step, then helps to propose the next.

The proof is in docs/proofs/steps.md. It needs a convex loss and a convex region.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from riskcert.bands.linear import LinearProblem
from riskcert.core.types import Floats, round_up
from riskcert.steps.learner import Learner, Proposal
from riskcert.steps.problem import StepBounds, StepProblem, changes, moves

SHARES = np.array([0.76, 0.12, 0.12])
"""The shares of alpha for the short, the middling and the full step."""

_ROUNDS = 100  # Bets are revised about this many times.
_LONG_ENOUGH = 0.6  # The full step is tested once it has this part of its final length.
_MOST_STAKED = 0.98  # Of the wealth, on the worst row there could be.
_LARGEST_BET = 0.3  # Of the wealth, per standard deviation of a unit's value.


@dataclass(frozen=True)
class _Block:
    """Steps that were fixed before some units, and what those units then said of each."""

    steps: Floats
    ranges: Floats
    spreads: Floats
    proposal: Proposal
    seen: int
    values: Floats
    tangents: Floats


def progressive(task: StepProblem, learner: Learner, shares: Floats = SHARES) -> list[StepBounds]:
    """Bounds for each length of step. `learner` must not have seen the task's sample."""
    horizon = learner.seen + task.sample.units
    bettors = [_Bettor(task.level * share, task.problem.d, horizon) for share in shares]
    for block in _blocks(task, learner):
        size = block.values.shape[1]
        rounds = -(-size * _ROUNDS // task.sample.units)
        long_enough = block.proposal.shrink >= _LONG_ENOUGH * block.proposal.shrink_at(horizon)
        for track, bettor in enumerate(bettors if long_enough else bettors[:-1]):
            bettor.play(block, track, -(-size // rounds))
    found = [bettor.best for bettor in bettors if bettor.best]
    if task.region.feasible is None:
        return found
    return [one for one in found if task.region.contains(one.step[None])[0]]


def _blocks(task: StepProblem, learner: Learner) -> Iterator[_Block]:
    sample, done = task.sample, 0
    growth = 0.15 if sample.units * sample.d < 1 << 23 else 0.5
    while done < sample.units:
        proposal, seen = learner.propose(), learner.seen
        steps = learner.three_lengths(proposal)
        spreads = np.sqrt(np.square(learner.changes(steps)).mean(axis=1))
        size = max(math.ceil(growth * seen), sample.units // 50)
        units = slice(done, done + size)
        parts = [_score(part, steps, slopes) for part, slopes in learner.read(sample.take(units))]
        values, tangents = np.concatenate(parts, axis=2) + task.margin * task.mass[units]
        ranges = task.ranges(steps)
        values = np.clip(values.T, -ranges, ranges).T  # Only rounding can take them outside.
        yield _Block(steps, ranges, spreads, proposal, seen, values, tangents)
        done += size


def _score(part: LinearProblem, steps: Floats, slopes: Floats) -> Floats:
    """Each unit's change in loss under each step, and that change's linear part."""
    moved = moves(part, steps)
    tangents = (moved * slopes).reshape(len(steps), part.n, -1).sum(axis=2)
    return np.array([changes(part, moved), part.average(tangents.T).T])


class _Bettor:
    """Bets against one sequence of steps, and remembers when their average looked best."""

    def __init__(self, level: float, d: int, horizon: int) -> None:
        self.goal, self.horizon = -math.log(level), horizon
        self.staked = self.log_wealth = self.log_wealth_below = self.lost = 0.0
        self.total = np.zeros(d)
        self.planned = math.nan
        self.best: StepBounds | None = None

    def play(self, block: _Block, track: int, size: int) -> None:
        step, spread, most = (
            block.steps[track],
            float(block.spreads[track]),
            float(block.ranges[track]),
        )
        if not (step.any() and 0 < most < math.inf and spread < math.inf):
            return
        aim = math.sqrt(block.proposal.shrink)  # About the cosine to the best direction.
        for start in range(0, block.values.shape[1], size):
            units = slice(start, start + size)
            wanted = aim * self._bet_size(block.proposal.signal_ratio, block.seen + start)
            bet = 1 / max(spread / min(wanted, _LARGEST_BET), most / _MOST_STAKED)
            values = bet * block.values[track, units]
            self.log_wealth += float(np.log1p(-values).sum())
            self.log_wealth_below += float(np.log1p(bet * block.tangents[track, units]).sum())
            self.lost += float(values.sum())
            self.staked += bet * len(values)
            self.total += bet * len(values) * step
            upper = round_up(self.goal - self.log_wealth, self.horizon) / self.staked
            if upper < (self.best.upper if self.best else math.inf):
                lower = -round_up(self.goal - self.log_wealth_below, self.horizon) / self.staked
                self.best = StepBounds(
                    self.total / self.staked, lower, self.lost / self.staked, upper
                )

    def _bet_size(self, signal_ratio: float, seen: int) -> float:
        """The bet, in standard deviations, that best reaches the goal with the units left."""
        left = float(self.horizon - seen)
        # Later steps aim better, so a unit counts for the shrink factor expected by its turn.
        left -= math.log1p(signal_ratio * left / (1 + signal_ratio * seen)) / signal_ratio
        left = max(left, 1e-9)
        if math.isnan(self.planned):
            self.planned = left
        if self.best and self.best.upper <= 0:
            return math.sqrt(2 * self.goal / max(self.planned, left))
        return math.sqrt(2 * max(self.goal - self.log_wealth, 0.1) / left)
