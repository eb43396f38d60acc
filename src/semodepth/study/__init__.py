"""The ablation and robustness study: what each way of using radar is worth, and what faulty radar costs."""

from semodepth.study.run import run_study

__all__ = ["run_study"]
