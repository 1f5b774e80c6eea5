"""The calls that are compiled into the user's source."""

import pickle
import textwrap
import traceback

import pytest
from leaklings.instrument import HOOK, Hook


def execute(code):
    """Returns the hook, the globals, and `+LINE` for the start of each loop and `LINE` for each iteration."""
    hook, calls = Hook(), []
    hook.on_loop_start = lambda place: calls.append(f"+{place[1]}")
    hook.on_iteration_end = lambda place: calls.append(f"{place[1]}")
    variables = {HOOK: hook}
    exec(hook.compile(textwrap.dedent(code).lstrip().encode(), "train.py"), variables)
    return hook, variables, " ".join(calls)


@pytest.mark.parametrize(
    ("code", "calls"),
    [
        ("for i in range(2):\n for j in range(2): pass", "+1 +2 2 2 1 +2 2 2 1"),
        ("for i in range(2): continue", "+1 1 1"),
        ("for i in range(5):\n if i == 1: break", "+1 1"),
        ("i = 2\nwhile i: i -= 1", "+2 2 2"),
        # This `continue` belongs to the outer loop.
        ("for i in range(1):\n for j in []: pass\n else: continue", "+1 +2 1"),
        ("{i: i for i in range(2)}", "+1 1 1"),
        ("jit = lambda f: f\n@jit\ndef kernel():\n for i in range(2): pass\nkernel()", ""),
    ],
)
def test_each_loop_and_each_iteration_is_announced(code, calls):
    assert execute(code)[2] == calls


def test_the_program_means_what_it_did():
    _, variables, _ = execute('''
        def squares(n):
            """Its docstring."""
            return [i * i for i in range(n) if i]
        lazy = (1 / i for i in [1, 0])
        result = squares(4), next(lazy), squares.__doc__''')
    assert variables["result"] == ([1, 4, 9], 1, "Its docstring.")


def test_an_error_keeps_its_line():
    with pytest.raises(ZeroDivisionError) as caught:
        execute("kept = []\nfor i in [1, 0]:\n kept.append(i)\n 1 / i")
    assert traceback.extract_tb(caught.tb)[-1].lineno == 4


def test_a_syntax_error_is_the_scripts_own():
    with pytest.raises(SyntaxError, match="'return' outside function"):
        execute("return 1")


def test_a_name_is_set_where_it_was_most_often_added_to():
    hook, _, _ = execute("""
        history = []
        history.append(0)
        for i in range(9):
            history.append(i)
        def step():
            loss = 1""")
    assert hook.where_set("history", "", ()) == [("train.py", 4)]
    assert hook.where_set("loss", "step", ()) == [("train.py", 6)]
    assert hook.where_set("loss", "other", ()) == []


def test_a_hook_that_is_sent_to_another_process_takes_nothing_along():
    hook, _, _ = execute("for i in []: pass")
    copy = pickle.loads(pickle.dumps(hook))
    assert not isinstance(copy, Hook) and callable(copy)
    copy(0)
