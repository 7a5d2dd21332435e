"""The logs of evaluation harnesses: lm-evaluation-harness, Inspect and promptfoo."""
