// Tables that fit a phone, links into a folded answer, and search results that lead to an exercise.
"use strict";

function stackIfTooWide(wrapper) {
  const table = wrapper.querySelector("table");
  const headings = [...table.querySelectorAll("th")].map((heading) => heading.textContent.trim());
  const cells = [...table.querySelectorAll("td")];
  for (const cell of cells.filter((cell) => headings[cell.cellIndex])) {
    cell.dataset.label = headings[cell.cellIndex];
  }
  // Three columns of sentences would fit a phone, at a word a line.
  const isWordy = headings.length > 2 && cells.some((cell) => cell.textContent.length > 60);
  let width = 0;
  const fit = () => {
    if (wrapper.clientWidth === width) return;
    width = wrapper.clientWidth;
    table.classList.remove("stacked");
    table.classList.toggle("stacked", wrapper.scrollWidth > width || (isWordy && width < 500));
  };
  // This is also called when a folded table is first shown.
  new ResizeObserver(() => requestAnimationFrame(fit)).observe(wrapper);
}

function unfoldTarget() {
  const target = document.getElementById(decodeURIComponent(location.hash.slice(1)));
  const fold = target?.closest("details");
  if (fold) {
    fold.open = true;
    target.scrollIntoView();
  }
}

/** The index has each story under its slug, on the page that lists them all. */
function linkToExercises(results) {
  for (const link of results.querySelectorAll("a[href*='all-stories.html']")) {
    link.href = link.href.replace(/all-stories\.html(\?[^#]*)?#(\w+)$/, "$2.html$1");
  }
}

document.querySelectorAll(".table-wrapper").forEach(stackIfTooWide);
unfoldTarget();
addEventListener("hashchange", unfoldTarget);
for (const results of document.querySelectorAll("#mdbook-searchresults")) {
  new MutationObserver(() => linkToExercises(results)).observe(results, { childList: true });
}
