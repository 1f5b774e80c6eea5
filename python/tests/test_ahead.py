"""What a running program has yet to show, and what its made-up values have decided."""

import ast
import sys
import textwrap

import pytest
from leaklings import places
from leaklings.ahead import Ahead
from leaklings.bounds import unreached_bounds
from leaklings.decisions import Decisions
from leaklings.flow import MadeUp
from leaklings.instrument import HOOK, Hook
from leaklings.outline import Outline

# `gpu()` stands for anything that could use the GPU, `update()` ends a step, and `read()` gives a made-up value.
HEAD = "import random, time, types; args = types.SimpleNamespace(off=0, never=-1, every=100, epochs=1)"


class Stopped(Exception):
    pass


@pytest.fixture
def look(tmp_path):
    """Runs code for some steps. Returns the lines that are in doubt, each with its kind, and the job's length."""

    def look(code, steps=50):
        path = tmp_path / "train.py"
        path.write_text(HEAD + textwrap.dedent(code))
        hook, read_at, found = Hook(), set(), []
        outline = hook.outline = Outline()
        began = []

        def update():
            outline.steps += 1
            began.append(outline.time)
            if outline.steps == steps:
                ahead = Ahead(outline, places.stack(sys._getframe(1))[::-1], began[0], has_ranks=False)
                found.extend(ahead.doubts(MadeUp(outline, read_at)))
                look.bounds = list(unreached_bounds(ahead))
                look.length = ahead.length(steps)
                raise Stopped

        def read():
            read_at.add((str(path), sys._getframe(1).f_lineno))
            return 0.7

        variables = {HOOK: hook, "gpu": lambda *_: 0, "update": update, "read": read}
        variables["torch"] = type("torch", (), {"save": lambda *_: None})
        try:
            exec(hook.compile(path.read_bytes(), str(path)), variables)
        except Stopped:
            pass
        look.decisions = Decisions(outline, MadeUp(outline, read_at))
        found.extend(look.decisions.doubts())
        lines = [doubt.places[0] for doubt in found if doubt.places[0].file.endswith("train.py")]
        return [f"{doubt.kind} {place.line}" for doubt, place in zip(found, lines)]

    return look


def under(test, body="gpu()"):
    return f"\nseen = []\nfor step in range(1, 10**6):\n update(); seen.append(step)\n if {test}:\n  {body}"


@pytest.mark.parametrize(
    "test",
    [
        "step % 200 == 0",
        "args.every and not step % args.every",
        "step > 5000",
        "step in (500, 900)",
        "len(seen) > 1000",
        "random.random() < 1e-9",
        "time.time() < 0",
        "args.off or step == 77",
    ],
)
def test_a_branch_that_time_may_open_is_waited_for(look, test):
    assert look(under(test)) == ["Code 6"]


@pytest.mark.parametrize(
    "test",
    [
        "args.off",
        "args.off and step % 200 == 0",
        "step % 10 == 0 and args.off",
        "step == args.never",
        "step < args.off",
        "step % 1 != 0",
        "step is None",
    ],
)
def test_one_that_a_setting_keeps_shut_is_not(look, test):
    assert look(under(test)) == []


@pytest.mark.parametrize(
    ("body", "is_waited_for"),
    [
        ("print(f'{step} {loss.item():.3f}')", False),
        ("losses.append(loss.item())", False),
        ("logger.info('%d', step); break", False),
        ("raise ValueError(gpu())", False),
        ("group['lr'] = rate", False),
        ("losses.append(loss)", True),
        ("outputs[step] = output", True),
        ("weight.requires_grad = True", True),
        ("print(evaluate())", True),
        ("torch.save(state, 'last.pt')", True),
    ],
)
def test_only_code_that_could_use_the_gpu_is(look, body, is_waited_for):
    assert bool(look(under("step % 200 == 0", body))) == is_waited_for


def test_a_counter_is_followed_through_names_attributes_and_calls(look):
    code = """
        class Schedule:
            count = 0
            def tick(self):
                self.count += 1
                return self.count % 300 == 0
        def maybe_evaluate(is_due):
            if is_due:
                gpu()
        schedule = Schedule()
        while True:
            update()
            due = schedule.tick()
            maybe_evaluate(due)"""
    assert look(code) == ["Code 9"]
    assert look(code, steps=700) == ["Rounds 9"]
    assert look(code, steps=910) == []


@pytest.mark.parametrize(
    ("size", "doubts"), [("128 * (1 + step // 1000)", ["Shapes 4"]), ("1 + step % 4", []), ("args.every", [])]
)
def test_a_size_that_goes_with_the_steps_is_waited_for(look, size, doubts):
    assert look(f"\nfor step in range(10**6):\n length = {size}\n gpu([0][:length])\n update()") == doubts


@pytest.mark.parametrize(
    ("setting", "doubts"),
    [
        ("if epoch == 8: size = 1024", ["Code 5"]),
        ("if epoch == 8: is_on = True", ["Code 5"]),
        ("if epoch == 8: rate = 0.1", []),
        ("if args.off: size = 1024", []),
        ("size = {8: 1024}.get(epoch, size)", ["Shapes 7"]),
        ("size = ([64] * 90)[epoch]", ["Shapes 7"]),
        ("size = [64, 32][epoch % 2]", []),
        ("size = int(types.SimpleNamespace(interp=max).interp(epoch, 64))", ["Shapes 7"]),
        ("args.requires_grad = epoch >= 20", ["Code 5"]),
        ("args.requires_grad = epoch >= 2", []),
        ("args.requires_grad = args.off", []),
    ],
)
def test_a_size_or_a_switch_that_an_epoch_sets_is_waited_for(look, setting, doubts):
    code = f"""
        size, is_on = 64, False

        for epoch in range(90):
            {setting}
            for index in range(10):
                gpu([0][:size]); update()
                if is_on: gpu()"""
    assert look(code) == doubts


def test_a_property_passes_a_counter_on(look):
    code = """
        class Schedule:
            count = 0
            @property
            def length(self): return 128 << self.count // 1000
        schedule = Schedule()
        while True:
            gpu([0][:schedule.length]); schedule.count += 1; update()"""
    assert look(code) == ["Shapes 8"]


@pytest.mark.parametrize(
    ("value", "steps", "doubts"),
    [
        ("gpu() if step >= 2000 else 0", 50, ["Code 4"]),
        ("0 if step < 2000 else gpu()", 50, ["Code 4"]),
        ("gpu() if step >= 2000 else 0", 2010, []),
        ("gpu() if step % 200 == 199 else 0", 450, ["Rounds 4"]),
        ("gpu() if step % 200 == 199 else 0", 620, []),
        ("gpu() if args.off else 0", 50, []),
        ("str(step) if step >= 2000 else 0", 50, []),
    ],
)
def test_a_conditional_expression_is_a_branch(look, value, steps, doubts):
    assert look(f"\nfor step in range(10**6):\n update()\n result = {value}", steps) == doubts


def test_a_jump_over_a_clean_up_is_waited_for(look):
    code = """
        caches = {}
        def serve(request, is_cancelled):
            caches[request] = gpu(); update()
            if is_cancelled:
                return
            del caches[request]
        for request in range(10**6):
            serve(request, request % 150 == 149)"""
    assert look(code) == ["Code 6"]
    assert look(code, steps=320) == ["Rounds 6"]
    assert look(code.replace("del caches[request]", "print(request)")) == []


@pytest.mark.parametrize(
    ("keeping", "is_a_bound"),
    [
        ("if len(kept) < args.every: kept.append(gpu())", True),
        ("kept.append(gpu()); kept = kept[-args.every:]", True),
        ("kept.append(gpu()); del kept[:-100]", True),
        ("cached(step)", True),
        ("cached(0)", False),
        ("unlimited(step)", False),
        ("kept.append(gpu()); last = kept[-100:]", False),
        ("if len(kept) < 100: gpu()", False),
    ],
)
def test_a_limit_on_a_collection_is_waited_for_until_it_has_shown(look, keeping, is_a_bound):
    code = f"""
        from functools import lru_cache
        @lru_cache(maxsize=100)
        def cached(key): return gpu()
        @lru_cache(maxsize=None)
        def unlimited(key): return gpu()
        kept = []
        for step in range(10**6):
            {keeping}
            update()"""
    look(code)
    assert len(look.bounds) == is_a_bound
    look(code, steps=210)
    assert look.bounds == []


def test_what_a_continue_jumps_over_has_not_run(look):
    assert look("\nfor step in range(10**6):\n update()\n if step < 500:\n  continue\n gpu()") == ["Code 6"]


def test_epochs_come_three_times_and_give_the_length(look):
    code = "\nloader = [0] * 100\nfor epoch in range(90):\n for index, x in enumerate(loader):\n  update()\n gpu()"
    assert look(code) == ["Code 3", "Code 6"]
    assert look(code, steps=250) == ["Rounds 3"]
    assert look(code, steps=310) == []
    assert look.length == 9000
    assert look(code.replace("90", "args.epochs").removesuffix("gpu()")) == []


def test_what_follows_the_loop_is_waited_for_unless_it_is_switched_off(look):
    code = """
        def report(): print('done')
        def train():
            for _ in range(10**6): update()
            torch.save(state, 'last.pt')
        train()
        report()
        if args.off:
            gpu()"""
    assert look(code) == []
    assert look(code.replace("args.off", "args.every")) == ["Code 9"]
    assert look(code.replace("print('done')", "gpu()")) == ["Code 7"]


def test_a_made_up_value_is_followed_to_where_it_is_tested(look):
    code = """
        def mean(values): return sum(values) / len(values)
        history = []
        for step in range(10**6):
            update()
            history.append(read())
            score = mean(history)
            if score > 3:
                gpu()
            if score > 0:
                gpu()
            if len(history) < 0 or __import__('math').isnan(score):
                pass"""
    assert look(code) == ["MadeUp 9"]
    assert [(guess.test.line, guess.first_line) for guess in look.decisions.guesses()] == [(10, 11)]


def test_a_loop_that_a_made_up_value_ends_early_is_in_doubt(look):
    assert look("\nfor step in range(10**6):\n update()\n if read() < 1:\n  break") == ["MadeUp 2"]
    assert look("\nwhile read() > 1:\n gpu()") == ["MadeUp 3"]


def test_the_outline_leaves_a_programs_meaning_alone():
    code = '''
def f(x):
    """Its docstring."""
    global calls
    calls += 1
    for i in range(3):
        with open(__file__):
            if i and x > 1:
                continue
            x += abs(1) if x < 99 else int()
    else:
        return x
calls = 0
result = f(0), f(5), f.__doc__, calls'''
    hook = Hook()
    hook.outline = Outline()
    plain, watched = {"__file__": __file__}, {"__file__": __file__, HOOK: hook}
    exec(code, plain)
    exec(compile(hook.instrument(ast.parse(code), "train.py"), "train.py", "exec"), watched)
    assert watched["result"] == plain["result"] == (2, 6, "Its docstring.", 2)


def test_steps_are_counted_anew_when_an_outer_loop_becomes_the_step():
    hook = Hook()
    hook.outline = outline = Outline()
    hook.compile(b"for _ in []: pass", "train.py")
    block = outline.all()[-1]
    block.first_steps = [0, 60, 120, 180]
    # The inner loop takes a reading after each of its 60 iterations, and the outer one after that.
    outer = list(range(0, 245, 61))
    inner = [0, *(reading for reading in range(245) if reading not in outer)]
    outline.renumber(inner, outer)
    assert block.first_steps == [0, 1, 2, 3]
