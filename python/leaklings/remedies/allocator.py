"""The remedy of expandable segments."""

import ast
import os
import sys

import torch

from .. import notebook, places
from . import source
from .sites import Scope, Site
from .source import Statement
from .surveyed import AlreadyDone, Change, Skip, SurveyedJob

# PyTorch reads the first of these that is set.
VARIABLES = ["PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF"]


def expandable_segments(job: SurveyedJob) -> Change:
    variable = next((name for name in VARIABLES if os.environ.get(name)), VARIABLES[0])
    settings = [it.replace(" ", "") for it in os.environ.get(variable, "").split(",") if it.strip()]
    if "expandable_segments:True" in settings or any(it["is_expandable"] for it in torch.cuda.memory_snapshot()):
        raise AlreadyDone("the job has them already")
    if sys.platform == "win32":
        raise Skip("PyTorch has none on Windows")
    settings = [it for it in settings if not it.startswith("expandable_segments:")] + ["expandable_segments:True"]
    change = Change(notes=["Restart the kernel, since PyTorch reads the variable once."] if notebook.shell else [])
    lines = change.at(Site(top_of_the_program(job, variable), Scope()))
    lines.add(f'{lines.use("os")}.environ["{variable}"] = "{",".join(settings)}"')
    return change


def top_of_the_program(job: SurveyedJob, variable: str) -> Statement:
    """Its first statement or, if it sets the variable itself, the one after that."""
    main = getattr(sys.modules["__main__"], "__file__", "")
    cells = [file for file in job.outline.blocks if file in places.cells]
    files = cells if notebook.shell else [main] if places.is_own(main) else []
    statements = [it for file in files for it in source.top_level(file) if not is_a_preamble(it.node)]
    setters = [at for at, it in enumerate(statements) if variable in ast.unparse(it.node)]
    for statement in statements[setters[-1] + 1 if setters else 0 :]:
        if statement.indent() is not None:
            return statement
    raise Skip(f"the job has no line above which `{variable}` can be set. Set it in the shell, and ask again")


def is_a_preamble(node: ast.stmt) -> bool:
    """A docstring and the imports from `__future__` must stay first."""
    is_a_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_a_docstring or (isinstance(node, ast.ImportFrom) and node.module == "__future__")
