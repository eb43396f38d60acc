"""The ablation and robustness study: what each way of using radar is worth, and what faulty radar costs."""

from semodepth.study.plan import make_plan
from semodepth.study.run import run_study

__all__ = ["make_plan", "run_study"]
