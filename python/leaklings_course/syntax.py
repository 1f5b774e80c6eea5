"""Checks the syntax of a program's files: this track's compiler. It runs alone, and imports no PyTorch."""

import sys
import warnings

warnings.simplefilter("ignore")
for name in sys.argv[1:]:
    try:
        with open(name, "rb") as file:
            compile(file.read(), name, "exec", dont_inherit=True)
    except SyntaxError as error:
        column = error.offset or 1
        print(f"error: {error.msg}\n --> {name}:{error.lineno or 1}:{column}")
        if error.text:
            print(f"  | {error.text.rstrip()}\n  | {'^':>{max(1, column)}}")
        sys.exit(3)
    except (ValueError, RecursionError, MemoryError) as error:
        print(f"error: Python cannot read this: {error}\n --> {name}:1:1")
        sys.exit(3)
