// Checks the answer to "Before you run it". The guide to writing an exercise shows both kinds.
"use strict";

/** An estimate is right within this share. */
const CLOSE_ENOUGH = 0.1;

function reply(output, isRight, ...words) {
  // Not a class, since mdBook floats whatever is `right`.
  output.dataset.result = isRight ? "right" : "wrong";
  output.replaceChildren(isRight ? "✓ Right. " : "✗ Not quite. ", ...words);
}

function say(output, ...words) {
  delete output.dataset.result;
  output.replaceChildren(...words);
}

/** The bytes in an answer such as `~320`, `6.55 MB` or `320 KiB a step`, or NaN. */
function readBytes(text, usualUnit) {
  const bare = text.replace(/^\s*(~|≈|about|around|roughly)/i, "").replace(/(\/|\b(a|per|each)\s)\s*[a-z]+\.?\s*$/i, "");
  const [, number = "", unit] = bare.match(/^([^a-z]*)([a-z]*)\.?\s*$/i) ?? [];
  const [, prefix, rest] = (unit || usualUnit).toLowerCase().match(/^([kmgt]?)(i?b|bytes?)?$/) ?? [];
  const base = rest === "b" ? 1000 : 1024;
  return prefix === undefined ? NaN : leaklings.readNumber(number) * base ** ("kmgt".indexOf(prefix || " ") + 1);
}

/** The figure is the question's own, or comes from the references, which `grader book` has put above it. */
function askForNumber(question, output) {
  const { element } = leaklings;
  const { figure, answer, unit, per = 1 } = question.dataset;
  const isAbove = (other) => other.compareDocumentPosition(question) & Node.DOCUMENT_POSITION_FOLLOWING;
  const figures = [...document.querySelectorAll(".figures")].findLast(isAbove);
  const bytes = answer ? readBytes(answer, unit) : Number(figures.getAttribute(`data-${figure}`) ?? NaN) / per;

  const input = element("input", { type: "text", ariaLabel: `Your answer, in ${unit}` });
  const form = element("form", {}, input, ` ${unit} `, element("button", {}, "Check"));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const ratio = readBytes(input.value, unit) / bytes;
    if (Number.isNaN(ratio)) {
      say(output, `Type a number of ${unit}, such as 12.5.`);
    } else if (Math.abs(ratio - 1) <= CLOSE_ENOUGH) {
      reply(output, true, `${answer ? "It is" : "The recorded run has"} ${leaklings.formatBytes(bytes)}.`);
    } else {
      reply(output, false, `That is too ${ratio > 1 ? "high" : "low"}.`);
    }
  });
  input.addEventListener("input", () => say(output));
  leaklings.onReturn(() => input.value && form.requestSubmit());
  return form;
}

/** The choices are a task list with the right one ticked. An item below a choice is its reply. */
function askForChoice(question, output) {
  const { element } = leaklings;
  const list = question.querySelector("ul");
  const choices = [...list.children].map((item) => {
    const [box, replies] = [item.querySelector("input"), item.querySelector("ul")];
    const words = [...(replies?.firstElementChild.childNodes ?? [])];
    box.remove();
    replies?.remove();
    const radio = element("input", { type: "radio", name: "choice" });
    const show = () => radio.checked && reply(output, box.checked, ...words);
    radio.addEventListener("change", show);
    leaklings.onReturn(show);
    return element("label", {}, radio, " ", ...item.childNodes);
  });
  list.remove();
  return element("form", {}, ...choices);
}

for (const question of document.querySelectorAll(".question")) {
  const output = leaklings.element("output");
  const ask = question.dataset.unit ? askForNumber : askForChoice;
  question.append(ask(question, output), output);
  leaklings.keepKeys(question);
}
