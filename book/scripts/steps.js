// Plays what `grader book` has recorded of a training step. grader/src/render/book/trace.rs writes the frames.
"use strict";

/** From `bytes,label,kind width,kind width,…`. */
function drawSegment(text) {
  const { element } = leaklings;
  const [bytes, label, ...runs] = text.split(",");
  const block = ([kind, width]) => element("i", { className: kind, style: `flex:${width}` });
  const blocks = element("div", {}, ...runs.map((run) => block(run.split(" "))));
  return element("div", { className: "segment", style: `--bytes:${bytes}` }, blocks, label);
}

/** Allocated memory as an area, with a mark at one frame. */
function drawChart(frames, highest, at) {
  const line = frames.map(({ bytes }) => `V${-bytes / highest}h1`).join("");
  return `<svg class="chart" viewBox="0 -1.03 ${frames.length} 1.03" preserveAspectRatio="none" aria-hidden="true">
    <path d="M0 0${line}V0z" fill="#2f86d0" opacity="0.6"/>
    <path d="M${at + 0.5} 0V-1.03" stroke="#d9622b" stroke-width="3"/></svg>`;
}

function play(widget) {
  const { element } = leaklings;
  const { programs, texts } = JSON.parse(widget.querySelector("script").textContent);
  // Both programs are drawn to the same scales.
  const all = programs.flatMap((program) => program.frames);
  const highest = Math.max(...all.map(({ bytes }) => bytes));
  const sizes = new Set(all.flatMap((frame) => frame.segments.map((index) => parseInt(texts[index]))));

  const slider = element("input", { type: "range", min: 0, value: 0, ariaLabel: "The op" });
  const chart = element("div");
  const event = element("p", { className: "event", ariaLive: "polite" });
  const code = element("div", { className: "code" });
  const segments = element("div", { className: "segments", style: `--largest:${Math.max(...sizes)}` });
  segments.classList.toggle("few", all.every((frame) => frame.segments.length <= 4));
  const saved = element("ul");
  let program = programs[0];

  function show(wanted) {
    slider.max = program.frames.length - 1;
    slider.value = wanted;
    const at = slider.valueAsNumber;
    const frame = program.frames[at];
    const counters = element("span", { className: "counters" }, texts[frame.counters]);
    const rows = frame.saved.map((index) => texts[index]);
    chart.innerHTML = drawChart(program.frames, highest, at);
    event.replaceChildren(`${at + 1} of ${program.frames.length}: ${texts[frame.event]} `, counters);
    code.replaceChildren(...texts[frame.code].split("\n").map((line) => element("div", {}, line)));
    segments.replaceChildren(...frame.segments.map((index) => drawSegment(texts[index])));
    saved.replaceChildren(...(rows.length ? rows : ["nothing"]).map((row) => element("li", {}, row)));
  }

  const choice = (other) => {
    const radio = element("input", { type: "radio", name: "program", checked: other === program });
    const choose = () => {
      if (!radio.checked) return;
      program = other;
      show(slider.valueAsNumber);
    };
    radio.addEventListener("change", choose);
    leaklings.onReturn(choose);
    return element("label", {}, radio, other.name);
  };
  const button = (name, frame) => element("button", { type: "button", onclick: () => show(frame()) }, name);
  const controls = element(
    "form",
    { className: "controls" },
    ...programs.map(choice),
    button("Back", () => slider.valueAsNumber - 1),
    button("Next", () => slider.valueAsNumber + 1),
    button("Peak", () => program.peak),
  );
  slider.addEventListener("input", () => show(slider.valueAsNumber));

  widget.querySelector(".stills").replaceWith(controls, chart, slider, event, code, segments);
  widget.append(element("strong", {}, "What the graph alone holds"), saved);
  leaklings.keepKeys(widget);
  show(0);
}

document.querySelectorAll(".steps").forEach(play);
