import runpy
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "monthly_retraining.py"


def test_monthly_retraining_follows_the_population_without_the_harm():
    example = runpy.run_path(str(EXAMPLE))
    risks = example["simulate"]()
    harmful = {name: (pairs[:, 1] > pairs[:, 0]).sum() for name, pairs in risks.items()}
    assert harmful["riskcert"] <= 2
    assert harmful["Always ship"] >= 10
    assert risks["riskcert"][:, 1].mean() < risks["Never update"][:, 1].mean() - 0.03
    assert len(example["plot"](risks).axes[0].get_legend().texts) == 3
