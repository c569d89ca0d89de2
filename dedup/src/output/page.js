// @ts-check
const filter = /** @type {HTMLInputElement} */ (document.getElementById("filter"));
const shown = /** @type {HTMLElement} */ (document.getElementById("shown"));
const buckets = [.../** @type {NodeListOf<HTMLDetailsElement>} */ (document.querySelectorAll("details.bucket"))].map((element) => ({
  element,
  text: [...element.querySelectorAll("summary, li")].map((part) => part.textContent).join(" ").toLowerCase(),
}));

function apply() {
  const words = filter.value.toLowerCase().split(/\s+/);
  for (const { element, text } of buckets) {
    // "exploitable" is part of every severity's name, so here it means just that one.
    const has = (/** @type {string} */ word) => (word === "exploitable" ? text.startsWith(word) : text.includes(word));
    element.hidden = !words.every(has);
  }
  shown.textContent = `${buckets.filter(({ element }) => !element.hidden).length} of ${buckets.length} shown`;
}

filter.addEventListener("input", apply);
// A link such as page.html#parse opens with that filter.
filter.value = decodeURIComponent(location.hash.slice(1));
apply();
if (filter.value) buckets.forEach(({ element }) => (element.open = true));
