"""The `elliptic` command: arguments in, messages out.

Each command in `app` gathers its flags, calls one workflow, and hands the result to `display`. Flags that
commands share are dataclasses in `flags`, which `expanding` shows to typer one field at a time. `streams`
sees that the output can take any text.

`--help` must stay quick, so `display` and whatever else loads NumPy, pandas or torch is imported inside the
command that needs it. So must `predict`: what it imports reaches SciPy's parts as `scipy.optimize` and so on,
which load on first use, and imports scikit-learn only inside functions.
"""
