"""Drives the built book in Chromium: `check_pages.py BOOK`, after `mdbook build BOOK`.

It tries the widgets, the questions, the searches and a phone's width, and holds the calculator against the engine.
"""

import functools
import itertools
import json
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from playwright.sync_api import Browser, Page, expect, sync_playwright

ROOT = Path(__file__).resolve().parents[1]
BUILT = Path(sys.argv[1]).resolve() / "book"
EXERCISES = sorted(set(BUILT.glob("exercises/*.html")) - {BUILT / "exercises/all-stories.html"})
SIZES = ["layers", "width", "heads", "vocabulary", "context", "batch"]
OPTIONS = ["autocast", "scores", "checkpoint", "fused"]
# Each has its peak in another term: the logits, the weights, the scores and the activations.
MODELS = [
    (12, 768, 12, 50257, 1024, 8),
    (8, 4096, 32, 32000, 512, 1),
    (4, 256, 8, 1000, 4096, 2),
    (24, 512, 4, 96, 128, 64),
]
SCHEME = ["cards", "zero", "stages", "microBatches"]
# Each ZeRO stage alone and in a pipeline, shards that need padding, and fewer micro-batches than stages.
SCHEMES = [
    (1, 0, 1, 2),
    (2, 0, 1, 1),
    (3, 1, 1, 1),
    (2, 2, 1, 2),
    (2, 3, 1, 2),
    (4, 0, 4, 5),
    (4, 0, 4, 2),
    (4, 1, 2, 1),
    (4, 2, 2, 1),
    (4, 3, 2, 3),
]

UNFOLD = """async () => {
    document.querySelectorAll("details").forEach((fold) => (fold.open = true));
    for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame);
}"""
TOO_WIDE = """() => [...document.querySelectorAll("html, main, .table-wrapper, .language-diff, .steps, .question")]
    .filter((it) => it.scrollWidth > it.clientWidth + 1).map((it) => it.className || it.tagName)"""
HEIGHTS_AROUND_THE_WORKSPACE = """() => {
    const { programs, texts } = JSON.parse(document.querySelector(".steps script").textContent);
    return programs.flatMap(({ frames }) => frames.flatMap((frame, at) => texts[frame.event].startsWith("workspace")
        ? [[frame, ...frames.slice(at + 1)].map((it) => it.bytes)] : []));
}"""
COLOURS = "(line) => [getComputedStyle(line).color, getComputedStyle(line).backgroundColor]"


def visit(page: Page, path: str | Path, suffix: str = "") -> None:
    page.goto((BUILT / path).as_uri() + suffix)


def check_a_phone(page: Page) -> None:
    for path in sorted(
        set(BUILT.rglob("*.html")) - {*BUILT.glob("pictures/*"), BUILT / "print.html", BUILT / "404.html"}
    ):
        visit(page, path)
        page.evaluate(UNFOLD)
        assert not page.evaluate(TOO_WIDE), f"{path}: {page.evaluate(TOO_WIDE)}"


def luminance(colour: str) -> float:
    """As WCAG defines it."""
    channels = [int(number) / 255 for number in re.findall(r"\d+", colour)]
    linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
    return sum(weight * c for weight, c in zip([0.2126, 0.7152, 0.0722], linear))


def check_diffs(page: Page) -> None:
    for theme in ["light", "rust", "coal", "navy", "ayu"]:
        page.evaluate("(theme) => localStorage.setItem('mdbook-theme', theme)", theme)
        visit(page, "exercises/lost_detach.html")
        expect(page.locator(f"html.{theme}")).to_have_count(1)
        for kind in [".hljs-addition", ".hljs-deletion"]:
            darker, lighter = sorted(map(luminance, page.locator(kind).first.evaluate(COLOURS)))
            assert (lighter + 0.05) / (darker + 0.05) >= 7, f"{kind} in {theme}"
        link, behind = page.locator("main p a").first.evaluate(COLOURS)[0], page.locator("html").evaluate(COLOURS)[1]
        darker, lighter = sorted(map(luminance, [link, behind]))
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, f"links in {theme}"


def check_searches(page: Page) -> None:
    def search(words: str) -> list[str]:
        visit(page, "introduction.html")
        page.keyboard.press("s")
        page.locator("#mdbook-searchbar").press_sequentially(words)
        expect(page.locator("#mdbook-searchresults-header")).to_contain_text(f"'{words}'")
        links = page.locator("#mdbook-searchresults a").evaluate_all("(links) => links.map((it) => it.href)")
        return [link.removeprefix(BUILT.as_uri() + "/").split("?")[0] for link in links]

    for words, wanted in [
        ("retain_graph", "memory.html"),
        ("no_grad", "memory.html"),
        ("detach", "memory.html"),
        ("OOM", "reading-why.html"),
        ("lru_cache", "python.html"),
        ("gradient checkpointing", "checkpointing.html"),
        ("KV cache", "transformers.html"),
        ("DDP", "many-gpus.html"),
        ("FSDP", "many-gpus.html"),
        ("ZeRO", "many-gpus.html"),
        ("DeepSpeed", "many-gpus.html"),
        ("offload", "many-gpus.html"),
        ("tensor parallel", "many-gpus.html"),
        ("A high plateau", "exercises/replay_buffer.html"),
        ("A slow drip", "exercises/loss_list.html"),
        ("greenhouses", "exercises/replay_buffer.html"),
    ]:
        assert (found := search(words))[:1] == [wanted], f"{words}: {found}"
    # This word is in an answer alone.
    assert "q_loss" in (BUILT / "exercises/replay_buffer.html").read_text() and search("q_loss") == []


def check_questions(page: Page) -> None:
    for path in EXERCISES:
        visit(page, path)
        assert not page.locator("nav a[href*='#']").count(), f"{path}: the sidebar leads into the page"
        question, reply = page.locator(".question"), page.locator(".question output")
        if question.get_attribute("data-answer"):
            question.locator("input").fill(question.get_attribute("data-answer") or "")
            page.keyboard.press("Enter")
            expect(reply).to_contain_text("Right")
        elif figure := question.get_attribute("data-figure"):
            right = int(page.locator(".figures").get_attribute(f"data-{figure}") or 0)
            right //= int(question.get_attribute("data-per") or 1)
            assert right > 0, path
            for typed, words in [(f"{right:,} B", "Right"), (f"{2 * right} bytes", "too high"), ("some", "Type a")]:
                question.locator("input").fill(typed)
                page.keyboard.press("Enter")
                expect(reply).to_contain_text(words)
        else:
            replies = []
            for choice in question.get_by_role("radio").all():
                choice.check()
                replies.append(reply.inner_text())
            assert sum("Right" in text for text in replies) == 1 and len(set(replies)) > 2, f"{path}: {replies}"

    # As a reader works them out from the question's own words.
    for slug, answer in [
        ("lost_detach", 256 * (64 + 2 * 128) * 4 / 1024),
        ("lingering_scheduler", 74_497 * 4 * 4 / 1024),
        ("loss_list", 512),
        ("replay_buffer", 13 * (8 + 192) * 4 / 1024),
        ("eval_with_graph", 2),
        ("small_view", 1),
        ("resumed_checkpoint", 6),
        ("large_vocabulary", 16),
        ("long_context", "6,25"),
        ("long_context", "6.55 MB"),
        ("lost_detach", "~320"),
        ("lost_detach", "320 KiB/step"),
        ("lost_detach", "about 327 680 bytes a step"),
        ("lost_detach", "0,313 MiB"),
        ("long_evaluation", 30),
        ("deep_finetune", 1.5 + 12 * 96 / 1024),
    ]:
        visit(page, f"exercises/{slug}.html")
        page.locator(".question input").fill(str(answer))
        page.get_by_role("button", name="Check").click()
        expect(page.locator(".question output"), slug).to_contain_text("Right")
    expect(page.locator(".question output")).to_have_css("float", "none")
    page.locator(".question input").fill("99")
    expect(page.locator(".question output")).to_be_empty()


def check_the_way_back(page: Page) -> None:
    def stays(path: str, shown: str, change: Callable[[], None]) -> None:
        visit(page, path)
        before = page.locator(shown).inner_text()
        change()
        changed = page.locator(shown).inner_text()
        visit(page, "introduction.html")
        page.go_back()
        assert changed != before, path
        expect(page.locator(shown), path).to_have_text(changed, use_inner_text=True)

    def answer() -> None:
        page.locator(".question input").fill("320")
        page.keyboard.press("Enter")

    def go_to_the_fixed_peak() -> None:
        page.get_by_label("Fixed").check()
        page.get_by_role("button", name="Peak").click()

    stays("transformers.html", ".calculator strong", lambda: page.get_by_label("layers").fill("24"))
    stays("exercises/lost_detach.html", ".question output", answer)
    stays("exercises/small_gpt.html", ".question output", lambda: page.get_by_label("61 MiB").check())
    stays("memory.html", ".steps .event", go_to_the_fixed_peak)


def check_the_steps(page: Page) -> None:
    visit(page, "memory.html")
    widget = page.locator(".steps")
    widget.get_by_role("slider").focus()
    seen: list[str] = []
    while not seen or seen[-1] != widget.inner_text():
        seen.append(widget.inner_text())
        page.keyboard.press("ArrowRight")
    assert page.url.endswith("memory.html"), "an arrow key turned the page"
    story = r"linear at.*first\.forward\(x\).*the output of tanh.*backward at.*optimizer\.step\(\).*Step 2 is over"
    assert re.search(story, "".join(seen), re.DOTALL)
    expect(widget.locator("ul")).to_contain_text("2 × 256 KiB")
    widget.get_by_label("Fixed").check()
    expect(widget.locator("ul")).to_have_text("nothing")

    for path in [BUILT / "memory.html", *(path for path in EXERCISES if 'class="steps"' in path.read_text())]:
        visit(page, path)
        for frames in page.evaluate(HEIGHTS_AROUND_THE_WORKSPACE):
            assert frames[0] <= max(frames[1:]), f"{path}: the workspace is drawn"

    with_steps = [path for path in EXERCISES if 'class="steps"' in path.read_text()]
    assert len(with_steps) >= 10
    for path in with_steps:
        visit(page, path, "#step-through-it")
        peaks = []
        for name in ["Buggy", "Fixed"]:
            widget.get_by_label(name).check()
            widget.get_by_role("button", name="Peak").click()
            assert widget.locator(".code div").nth(2).inner_text().strip(), path
            peaks.append(widget.locator(".counters").inner_text())
        assert peaks[0] != peaks[1], path


def check_without_scripts(browser: Browser) -> None:
    page = browser.new_page(java_script_enabled=False)
    visit(page, "memory.html")
    expect(page.locator(".stills .segment").first).to_be_visible()
    visit(page, "exercises/stored_output.html")
    expect(page.locator(".question input[checked]")).to_be_hidden()


@functools.cache
def built(example: str) -> str:
    command = [
        "cargo",
        "build",
        "-q",
        "-p",
        "kindling",
        "--example",
        example,
        "--message-format=json-render-diagnostics",
    ]
    messages = map(json.loads, subprocess.check_output(command, cwd=ROOT).splitlines())
    return next(str(it["executable"]) for it in messages if it.get("executable"))


def on_the_engine(arguments: list[str], example: str = "transformer_memory") -> list[int]:
    return list(map(int, subprocess.check_output([built(example), *arguments]).split()))


def check_the_prices(page: Page) -> None:
    visit(page, "price.html")
    rows = page.locator("table").nth(1).locator("tbody tr").all()
    trades = [
        "",
        "checkpoint",
        "checkpoint offload",
        "accumulate",
        "autocast",
        "checkpoint offload accumulate autocast",
    ]
    measured = [on_the_engine(f"24 1024 16 50257 1024 16 {words}".split())[2:] for words in trades]
    for row, (peak, arithmetic, products, traffic, host) in zip(rows, measured, strict=True):
        sizes = [f"{size / 2**30:.1f} GiB" for size in (peak, traffic, host)]
        multiples = [f"{arithmetic / measured[0][1]:.2f} ×", f"{products / measured[0][2]:.2f} ×"]
        assert row.locator("td").all_inner_texts()[1:] == [sizes[0], *multiples, *sizes[1:]], row.inner_text()


def check_the_calculator(page: Page) -> None:
    visit(page, "transformers.html")
    before = page.locator(".calculator strong").inner_text()
    page.get_by_label("checkpoints").check()
    expect(page.locator(".calculator strong")).not_to_have_text(before)
    page.get_by_label("model").select_option("Llama 2 7B")
    expect(page.locator(".calculator output")).to_contain_text("With 6.7B parameters")
    of_the_preset = page.locator(".calculator strong").inner_text()
    page.get_by_label("context").fill("4k")
    expect(page.locator(".calculator strong")).to_have_text(of_the_preset)
    for field, typed, words in [("heads", "7", "“heads” must divide"), ("layers", "0", "“layers” must be a whole")]:
        page.get_by_label(field).fill(typed)
        expect(page.locator(".calculator output")).to_contain_text(words)

    errors = {"weights": 0.0, "saved": 0.0, "peak": 0.0}
    for sizes, flags in itertools.product(MODELS, itertools.product([False, True], repeat=len(OPTIONS))):
        arguments = [*map(str, sizes), *itertools.compress(OPTIONS, flags)]
        measured = on_the_engine(arguments)
        calculated = page.evaluate("(model) => transformerMemory(model)", dict(zip(SIZES + OPTIONS, sizes + flags)))
        for name, due, limit in zip(errors, measured, [0, 0.01, 0.02]):
            error = abs(calculated[name] / due - 1)
            assert error <= limit, f"{arguments}: {name} is {calculated[name]}, and {due} on the engine"
            errors[name] = max(errors[name], error)
    print("The calculator's largest errors:", ", ".join(f"{name} {error:.1%}" for name, error in errors.items()))


def check_the_calculators_cards(page: Page) -> None:
    visit(page, "transformers.html")
    shown = page.locator(".calculator output")
    page.get_by_label("model").select_option("Llama 2 7B")
    page.get_by_label("checkpoints").check()
    page.get_by_label("fused AdamW").check()
    page.get_by_label("batch", exact=True).fill("1")
    page.get_by_label("ZeRO stage").select_option("2")
    expect(shown).to_contain_text("needs at least 2 cards")
    page.get_by_label("cards").fill("4")
    expect(shown).to_contain_text(re.compile(r"48\.\d GiB on each card.*4 rows, and the cards send 150 GiB"))
    page.get_by_label("pipeline stages").fill("3")
    expect(shown).to_contain_text("must divide the cards")
    page.get_by_label("pipeline stages").fill("2")
    expect(shown).to_contain_text("the peak of stage 2")

    # Seven is prime to the 16 choices of options, so all of them come round.
    choices = itertools.islice(itertools.cycle(itertools.product([False, True], repeat=len(OPTIONS))), 0, None, 7)
    worst = 0.0
    for (sizes, scheme), flags in zip(itertools.product(MODELS, SCHEMES), choices):
        arguments = [*map(str, sizes + scheme), *itertools.compress(OPTIONS, flags)]
        traffic, *stages = on_the_engine(arguments, "transformer_ranks")
        job = page.evaluate("(model) => jobMemory(model)", dict(zip(SIZES + SCHEME + OPTIONS, sizes + scheme + flags)))
        assert abs(job["traffic"] - traffic) <= traffic / 10_000, f"{arguments}: {job['traffic']} sent, not {traffic}"
        for card, peak in zip(job["byStage"], stages[1::2], strict=True):
            worst = max(worst, abs(card["peak"] / peak - 1))
            assert worst <= 0.03, f"{arguments}: a peak is {card['peak']}, and {peak} on the engine"
    print(f"With many cards, its largest error in a peak: {worst:.1%}")


def check_many_gpus(page: Page) -> None:
    visit(page, "many-gpus.html")
    rows = page.locator("table").first.locator("tbody tr").all()
    pictured = []
    for row, scheme in zip(rows, ["1 0 1 4", "4 0 1 1", "4 1 1 1", "4 2 1 1", "4 3 1 1", "4 0 4 4"], strict=True):
        arguments = f"32 4096 32 32000 4096 1 {scheme} checkpoint fused".split()
        traffic, *stages = on_the_engine(arguments, "transformer_ranks")
        sizes = [f"{size / 2**30:.1f} GiB" for size in (max(stages[::2]), max(stages[1::2]), traffic)]
        assert row.locator("td").all_inner_texts()[1:] == sizes, row.inner_text()
        pictured.append([f"{size / 2**30:.1f} GiB" for size in stages[::2] * (8 // len(stages))])
    for caption, totals in zip(["DDP.", "ZeRO 1.", "ZeRO 2.", "ZeRO 3,", "Four stages"], pictured[1:], strict=True):
        expect(page.locator("figure", has_text=caption).locator(".total")).to_have_text(totals)

    # As a reader works them out.
    for question, answer in zip(
        page.locator(".question[data-unit]").all(), [4 + 12 / 8, 3 * 2, 8192 * 131_072 / 8 * 4 / 2**20], strict=True
    ):
        question.locator("input").fill(str(answer))
        page.keyboard.press("Enter")
        expect(question.locator("output")).to_contain_text("Right")

    widget = page.locator(".steps")
    widget.get_by_label("Sharded").check()
    widget.get_by_role("slider").focus()
    seen: list[str] = []
    while not seen or seen[-1] != widget.locator(".event").inner_text():
        seen.append(widget.locator(".event").inner_text())
        page.keyboard.press("ArrowRight")
    story = r"all_gather at \S+ takes 256 KiB.*backward at.*reduce_scatter at \S+ takes 64 KiB.*Step 2 is over"
    assert re.search(story, "".join(seen), re.DOTALL)


def main() -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 390, "height": 800})
        problems: list[str] = []
        page.on("pageerror", lambda error: problems.append(f"{page.url}: {error}"))
        page.on("request", lambda it: problems.append(it.url) if it.url.startswith("http") else None)
        check_a_phone(page)
        check_diffs(page)
        page.set_viewport_size({"width": 1200, "height": 800})
        for check in [check_searches, check_questions, check_the_way_back, check_the_steps, check_the_calculator]:
            check(page)
        for check in [check_the_prices, check_the_calculators_cards, check_many_gpus]:
            check(page)
        check_without_scripts(browser)
        assert not problems, problems
    print("The book works in Chromium.")


if __name__ == "__main__":
    main()
