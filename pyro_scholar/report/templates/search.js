// Search and order. A word leads to the topics that weigh it most, then to other places it is in.
const cards = all(".topic");
const QUOTED = ".passage, .rest, .about bdi";
const CONTEXT = 40; // characters, on either side of a hit in a document
const RANKS = { name: 0, weight: 1, listed: 4, quoted: 5 };

// The first hit among some elements, marked, with some of the text around it.
function firstHit(elements, term, around) {
  for (const { textContent: text } of elements) {
    const [hit] = hitsIn(text, term);
    if (!hit) continue;
    const mark = make("mark", text.slice(hit.start, hit.end));
    if (!around) return make("bdi", mark);
    const before = text.slice(0, hit.start).slice(-around);
    return make("bdi", "…", before, mark, text.slice(hit.end, hit.end + around), "…");
  }
}

// Why a card matches a term. Lower ranks come first.
function reason(card, term) {
  const number = +card.dataset.number;
  if (term.text === card.dataset.number) return { rank: RANKS.name, parts: [`Topic ${number}`] };
  const named = firstHit(all(".name", card), term, 0);
  if (named) return { rank: RANKS.name, parts: ["In its name: ", named] };

  const own = DATA.members[number] ?? [number];
  const weighers = DATA.weighers[term.place] ?? [];
  const place = weighers.findIndex(([topic]) => own.includes(topic));
  if (place >= 0) {
    const mark = make("bdi", make("mark", LEXICON.vocabulary[term.place]));
    const order = ["most", "second most", "third most"][place];
    const rest = ` ${order} of all topics (weight ${weighers[place][1]})`;
    return { rank: RANKS.weight + place, parts: ["Weighs ", mark, rest] };
  }
  const listed = firstHit(all(".words bdi", card), term, 0);
  if (listed) return { rank: RANKS.listed, parts: ["Among its words: ", listed] };
  const quoted = firstHit(all(QUOTED, card), term, CONTEXT);
  return quoted && { rank: RANKS.quoted, parts: ["In a document: ", quoted] };
}

function markHits(element, terms) {
  const text = element.textContent;
  const hits = terms.flatMap((term) => hitsIn(text, term)).sort((a, b) => a.start - b.start);
  if (!hits.length && !element.firstElementChild) return;
  const parts = [];
  let done = 0;
  for (const { start, end } of hits) {
    if (start < done) continue;
    parts.push(text.slice(done, start), make("mark", text.slice(start, end)));
    done = end;
  }
  element.replaceChildren(...parts, text.slice(done));
}

// A document whose folded part has a hit is unfolded, for as long as the search lasts.
function showHits(card, terms) {
  for (const element of all(QUOTED, card)) markHits(element, terms);
  for (const button of all(".more", card)) {
    const hasHit = Boolean(button.parentElement.querySelector(".rest mark"));
    if (hasHit || button.classList.contains("searched")) expand(button, hasHit);
    button.classList.toggle("searched", hasHit);
  }
}

function explain(term) {
  const quoted = ["“", make("bdi", term.text), "” is "];
  if (isStopWord(term.text)) return make("p", ...quoted, "a stop word, so it is not in the vocabulary.");
  const forms = LEXICON.stems ? " with any ending that this page knows" : "";
  const note = make("p", ...quoted, `not in the vocabulary${forms}, so no topic weighs it.`);
  const wanted = plain(term.text);
  for (let size = wanted.length; size >= Math.min(wanted.length, 4); size--) {
    const start = wanted.slice(0, size);
    const near = LEXICON.vocabulary.filter((_, place) => plainVocabulary[place].startsWith(start));
    if (!near.length) continue;
    note.append(" Near it:", ...near.slice(0, 6).flatMap((word) => [" ", make("button", word)]));
    break;
  }
  return note;
}

function search() {
  const terms = termsOf(byId("search").value);
  const unknown = new Set(terms.filter((term) => term.place === undefined));
  for (const card of cards) {
    const reasons = terms.map((term) => reason(card, term));
    terms.forEach((term, at) => reasons[at]?.rank === RANKS.name && unknown.delete(term));
    card.hidden = !reasons.every(Boolean);
    const found = card.hidden ? [] : reasons;
    card.dataset.rank = found.reduce((sum, { rank }) => sum + rank, 0);
    card.classList.toggle("quotes", found.some(({ rank }) => rank === RANKS.quoted));
    card.querySelector(".found").replaceChildren(...found.map(({ parts }) => make("span", ...parts)));
    showHits(card, card.hidden ? [] : terms);
  }
  const shown = cards.filter((card) => !card.hidden).length;
  byId("count").textContent = `${terms.length ? `${shown} of ` : ""}${cards.length} topics`;
  byId("unknown").replaceChildren(...[...unknown].map(explain));
  sort();
}

function sort() {
  const key = byId("sort").value;
  const compare = (a, b) => {
    if (key === "name") return a.name.localeCompare(b.name);
    return key === "number" ? a.number - b.number : b[key] - a[key];
  };
  cards.sort(({ dataset: a }, { dataset: b }) => a.rank - b.rank || compare(a, b));
  byId("cards").append(...cards);
}

function searchFor(text) {
  byId("search").value = text;
  search();
}

byId("search").addEventListener("input", search);
byId("sort").addEventListener("change", sort);
byId("unknown").addEventListener("click", ({ target }) => {
  if (!target.matches("button")) return;
  searchFor(target.textContent);
  byId("search").focus();
});
// A card that was found for one of its documents opens at the hit.
byId("cards").addEventListener("click", (event) => {
  const card = event.target.closest(".topic.quotes:not([open]) > summary")?.parentElement;
  if (!card) return;
  event.preventDefault();
  card.open = true;
  const hit = card.querySelector(".document mark");
  if (hit.getBoundingClientRect().bottom > 0.9 * innerHeight) hit.scrollIntoView({ block: "center" });
});
