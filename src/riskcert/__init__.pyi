from .bands.linear import LinearProblem as LinearProblem
from .base import AssumptionError as AssumptionError
from .base import InputError as InputError
from .base import Interval as Interval
from .bounds.mean import mean_bounds as mean_bounds
from .decisions.decision import Decision as Decision
from .losses import Loss as Loss
from .regions import Ball as Ball
from .regions import Finite as Finite
from .regions import Hull as Hull

__version__: str
