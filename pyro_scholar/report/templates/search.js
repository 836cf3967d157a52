// Search and order. A word leads to the topics that weigh it most, then to other places it is in.
const cards = all(".topic");
const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}]/u;
const isLetter = (sign = "") => /[\p{L}\p{M}\p{N}]/u.test(sign) && !UNSPACED.test(sign);

// Letter by letter, so that a place in the folded text is the same place in the text.
const fold = (text) =>
  text.replace(/[^\0-\x7f]/gu, (sign) => {
    const plain = sign.normalize("NFKD").replace(/[\u0300-\u036f]/g, "");
    return plain.length === sign.length ? plain : sign;
  }).toLowerCase();

const folded = DATA.vocabulary.map(fold);

function wordOf(typed) {
  const forms = [typed, typed.toLowerCase(), typed.toLowerCase().replace(/['’]/g, "")];
  const places = forms.map((form) => DATA.vocabulary.indexOf(form));
  return places.find((place) => place >= 0) ?? folded.indexOf(fold(forms[2]));
}

// The first whole word that matches, marked, with some of the text around it.
function matchIn(elements, typed, around) {
  const term = fold(typed);
  for (const text of elements.map((element) => element.textContent.normalize())) {
    const plain = fold(text);
    for (let at = plain.indexOf(term); at >= 0; at = plain.indexOf(term, at + 1)) {
      const end = at + term.length;
      if (isLetter(term[0]) && isLetter(plain[at - 1])) continue;
      if (isLetter(term.at(-1)) && isLetter(plain[end])) continue;
      const [before, after] = [text.slice(0, at).slice(-around), text.slice(end, end + around)];
      const mark = make("mark", text.slice(at, end));
      return around ? make("bdi", "…", before, mark, after, "…") : make("bdi", mark);
    }
  }
}

// Why a card matches a term. Lower ranks come first.
function reason(card, term) {
  const number = +card.dataset.number;
  if (term === card.dataset.number) return { rank: 0, parts: [`Topic ${number}`] };
  const named = matchIn(all(".name", card), term, 0);
  if (named) return { rank: 0, parts: ["In its name: ", named] };
  const word = wordOf(term);
  const own = DATA.members[number] ?? [number];
  const place = DATA.weighers[word]?.findIndex(([topic]) => own.includes(topic)) ?? -1;
  if (place >= 0) {
    const mark = make("bdi", make("mark", DATA.vocabulary[word]));
    const order = ["most", "second most", "third most"][place];
    const weight = `(weight ${DATA.weighers[word][place][1]})`;
    return { rank: 1 + place, parts: ["Weighs ", mark, ` ${order} of all topics ${weight}`] };
  }
  const listed = matchIn(all(".words bdi", card), term, 0);
  if (listed) return { rank: 4, parts: ["Among its words: ", listed] };
  const quoted = matchIn(all(".text > span, .about bdi", card), term, 40);
  return quoted && { rank: 5, parts: ["In a document: ", quoted] };
}

function explain(term) {
  const plain = fold(term);
  const quoted = ["“", make("bdi", term), "” is "];
  if (DATA.stopWords.some((word) => fold(word) === plain)) {
    return make("p", ...quoted, "a stop word, so it is not in the vocabulary.");
  }
  const note = make("p", ...quoted, "not in the vocabulary, so no topic weighs it.");
  for (let size = plain.length; size >= Math.min(plain.length, 4); size--) {
    const near = DATA.vocabulary.filter((_, at) => folded[at].startsWith(plain.slice(0, size)));
    if (!near.length) continue;
    note.append(" Near it:", ...near.slice(0, 6).flatMap((word) => [" ", make("button", word)]));
    break;
  }
  return note;
}

function search() {
  let terms = byId("search").value.normalize().split(/\s+/).filter(Boolean);
  if (terms.length > 1 && wordOf(terms.join("_")) >= 0) terms = [terms.join("_")];
  const meant = new Set(terms.filter((term) => wordOf(term) >= 0));
  for (const card of cards) {
    const reasons = terms.map((term) => reason(card, term));
    terms.forEach((term, at) => reasons[at]?.rank === 0 && meant.add(term));
    card.hidden = !reasons.every(Boolean);
    const found = card.hidden ? [] : reasons;
    card.dataset.rank = found.reduce((sum, { rank }) => sum + rank, 0);
    card.querySelector(".found").replaceChildren(...found.map(({ parts }) => make("span", ...parts)));
  }
  const shown = cards.filter((card) => !card.hidden).length;
  byId("count").textContent = `${terms.length ? `${shown} of ` : ""}${cards.length} topics`;
  byId("unknown").replaceChildren(...terms.filter((term) => !meant.has(term)).map(explain));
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
