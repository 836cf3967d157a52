"use strict";
// The page is whole without this script. It adds search and order, and never writes HTML.
const byId = (id) => document.getElementById(id);
const fold = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase();
const textOf = (card, parts) =>
  fold([...card.querySelectorAll(parts)].map((part) => part.textContent).join(" "));

const cards = [...document.querySelectorAll(".topic")].map((element) => ({
  element,
  words: textOf(element, ".name, .words"),
  documents: textOf(element, ".text, .about bdi"),
}));

function search() {
  const terms = fold(byId("search").value).split(/\s+/).filter(Boolean);
  for (const card of cards) {
    const { element, words, documents } = card;
    const inWords = (term) => words.includes(term) || term === element.dataset.number;
    element.hidden = !terms.every((term) => inWords(term) || documents.includes(term));
    card.onlyInDocuments = !terms.every(inWords);
    element.querySelector(".found").hidden = !card.onlyInDocuments;
  }
  const shown = cards.filter(({ element }) => !element.hidden).length;
  byId("count").textContent = `${terms.length ? `${shown} of ` : ""}${cards.length} topics`;
  sort();
}

function sort() {
  const key = byId("sort").value;
  const compare = (a, b) => {
    if (key === "name") return a.name.localeCompare(b.name);
    return key === "number" ? a.number - b.number : b[key] - a[key];
  };
  cards.sort(
    (a, b) => a.onlyInDocuments - b.onlyInDocuments || compare(a.element.dataset, b.element.dataset),
  );
  byId("cards").append(...cards.map(({ element }) => element));
}

function reveal(hash) {
  const card = cards.find(({ element }) => `#${element.id}` === hash)?.element;
  if (!card) return;
  if (card.hidden) {
    byId("search").value = "";
    search();
  }
  card.open = true;
  card.scrollIntoView();
}

function expand(button, open) {
  button.parentElement.classList.toggle("whole", open);
  button.setAttribute("aria-expanded", open);
  button.textContent = open ? "less" : "more";
}

function rank() {
  byId("topics").dataset.ranking = byId("ranking").value;
}

byId("search").addEventListener("input", search);
byId("sort").addEventListener("change", sort);
byId("ranking").addEventListener("change", rank);
byId("open").addEventListener("click", ({ target }) => {
  const open = target.textContent === "Open all";
  for (const { element } of cards) element.open = open;
  target.textContent = open ? "Close all" : "Open all";
});
document.addEventListener("click", ({ target }) => {
  if (target.matches(".more")) expand(target, target.getAttribute("aria-expanded") === "false");
  reveal(target.closest("a")?.getAttribute("href"));
});

// Paper cannot be clicked, so folded tables are opened for it. Topics print as the reader has them.
let folded = [];
addEventListener("beforeprint", () => {
  folded = [...document.querySelectorAll(".panel:not([open])")];
  for (const panel of folded) panel.open = true;
});
addEventListener("afterprint", () => {
  for (const panel of folded) panel.open = false;
});

for (const button of document.querySelectorAll(".more")) expand(button, false);
document.documentElement.classList.add("scripted");
document.querySelector(".tools").hidden = false;
rank();
search();
reveal(location.hash);
