// What the book's other scripts share.
"use strict";

const leaklings = {
  UNITS: { B: 1, KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30, TiB: 2 ** 40 },

  /** A new element. A string among the children stays text. */
  element(tag, properties = {}, ...children) {
    const element = Object.assign(document.createElement(tag), properties);
    element.append(...children);
    return element;
  },

  /** Three digits, as the grader prints them. */
  formatBytes(bytes) {
    const [unit, size] = Object.entries(this.UNITS).findLast(([, size]) => size <= Math.max(bytes, 1));
    return `${Number((bytes / size).toPrecision(3))} ${unit}`;
  },

  /** Reads `1,024`, `0,313` or `1 024.5`. It is NaN if the text is no number. */
  readNumber(text) {
    const compact = text.replace(/(?<=\d)[\s_'](?=\d{3}\b)/g, "").trim();
    // Commas group thousands only where they could. Any other is a decimal point.
    const isGrouped = /^[1-9]\d{0,2}(,\d{3})+(\.\d+)?$/.test(compact);
    const plain = isGrouped ? compact.replaceAll(",", "") : compact.replace(",", ".");
    return /^(\d+\.?\d*|\.\d+)$/.test(plain) ? Number(plain) : NaN;
  },

  /** On the way back to a page, a browser fills its controls in again, and tells no listener. */
  onReturn(action) {
    addEventListener("pageshow", () => setTimeout(action));
  },

  /** mdBook turns the page on an arrow key, which a widget needs for itself. */
  keepKeys(widget) {
    widget.addEventListener("keydown", (event) => event.stopPropagation());
  },
};
