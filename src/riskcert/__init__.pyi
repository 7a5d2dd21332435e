from . import paper as paper
from .bands.base import Band as Band
from .bands.build import band as band
from .bands.linear import LinearProblem as LinearProblem
from .base import AssumptionError as AssumptionError
from .base import InputError as InputError
from .base import Interval as Interval
from .bounds.mean import mean_bounds as mean_bounds
from .decisions.checkpoints import StopDecision as StopDecision
from .decisions.checkpoints import safe_stop as safe_stop
from .decisions.decision import Decision as Decision
from .decisions.gate.arrays import gate as gate
from .decisions.gate.release import Guard as Guard
from .decisions.gate.release import Release as Release
from .decisions.gate.result import GateDecision as GateDecision
from .decisions.step.path import safe_path as safe_path
from .decisions.step.result import PathDecision as PathDecision
from .decisions.step.result import StepDecision as StepDecision
from .decisions.step.single import safe_step as safe_step
from .io.release import load_release as load_release
from .io.release import save_release as save_release
from .losses import Loss as Loss
from .regions import Ball as Ball
from .regions import Finite as Finite
from .regions import Hull as Hull
from .report.html import save_report as save_report

__version__: str
