// From text to words of the vocabulary, by the fit's rules. lexicon.py says what DATA.lexicon holds.
const LEXICON = DATA.lexicon;
const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}]/u;
const LETTERS = String.raw`[\p{L}\p{Nd}][\p{L}\p{M}\p{Nd}\p{Default_Ignorable_Code_Point}]*`;
// An apostrophe stays inside a word, and so do the marks of "Kund:innen" and "étudiant·e".
const INSIDE = String.raw`['’‘ʼ´\u0060·]|[:*](?=[iI]n(?:nen|\b))`;
const WORD = new RegExp(`[#@]?${LETTERS}(?:(?:${INSIDE})${LETTERS})*|\\p{Extended_Pictographic}`, "gu");
const segmenter = Intl.Segmenter && new Intl.Segmenter(undefined, { granularity: "word" });

// The one spelling that stands for every way to type a word.
const spell = remembering((word) => {
  const bare = word
    .replace(/[’‘ʼ´`]/g, "'")
    .normalize("NFKC")
    .replace(/[\p{Default_Ignorable_Code_Point}\u0640]/gu, "")
    .replace(/(?<=\p{L})[:*·](?=\p{L})/gu, "")
    .replace(/\s+/g, "_");
  return (LEXICON.isTurkish ? bare.replaceAll("I", "ı") : bare).replaceAll("İ", "i").toLowerCase();
});

// Without accents and optional vowels, which people leave out when they type.
const plain = remembering((word) =>
  spell(word).normalize("NFD").replace(/['\u0300-\u036f\u0591-\u05c7\u064b-\u0652]/g, ""),
);

const placesOf = (words) => new Map(words.map((word, place) => [word, place]));
const plainVocabulary = LEXICON.vocabulary.map(plain);
const exactPlaces = new Map([...(LEXICON.phrases ?? []), ...placesOf(LEXICON.vocabulary)]);
const plainPlaces = placesOf(plainVocabulary);
const stemPlaces = placesOf(LEXICON.stems ?? []);
const stopWords = new Set(LEXICON.stopWords.map(spell));
const longestPhrase = plainVocabulary.reduce((most, word) => Math.max(most, word.split("_").length), 1);

function placeByStem(word) {
  for (const [number, [tail, ending]] of (LEXICON.endings ?? []).entries()) {
    if (!word.endsWith(ending)) continue;
    const place = stemPlaces.get(word.slice(0, word.length - ending.length) + tail);
    if (LEXICON.paradigms[LEXICON.accepts[place]]?.includes(number)) return place;
  }
}

const CLITIC = /(?:n't|'(?:s|d|m|ll|re|ve))$/;
const isStopWord = (word) => stopWords.has(spell(word)) || stopWords.has(spell(word).replace(CLITIC, ""));

// A Chinese character counts as two letters. A number may be a topic's, so it is never too short.
const isShort = (word) => !/\d/.test(word) && word.replace(/\p{sc=Han}/gu, "..").length < LEXICON.minLength;

// A word's place in the vocabulary, or undefined.
const placeOf = remembering((word) => {
  const spelled = spell(word);
  if (isStopWord(word)) return exactPlaces.get(spelled);
  // As the fit reads it, then the word that is left of "l'eau", and of "tariff's".
  const parts = spelled.split("'");
  const forms = [parts.join(""), ...(parts[0].length < 5 ? parts.slice(1, 2) : []), parts[0]];
  const places = forms.map((form) => exactPlaces.get(form) ?? placeByStem(form));
  return [exactPlaces.get(word), ...places, plainPlaces.get(plain(word))].find((place) => place >= 0);
});

// A tokeniser of the user's own may keep any sign in a word, as in "C++".
function* runsOf(text) {
  for (const chunk of text.matchAll(/[^\s,"“”]+/g)) {
    if (exactPlaces.has(chunk[0]) || exactPlaces.has(chunk[0].toLowerCase())) {
      yield chunk;
      continue;
    }
    for (const run of chunk[0].matchAll(WORD)) yield { 0: run[0], index: chunk.index + run.index };
  }
}

// Each word of a text, with where it starts and ends, and its place.
function wordsOf(text) {
  const words = [];
  const add = (word, start) =>
    words.push({ text: word, start, end: start + word.length, place: placeOf(word) });
  for (const { 0: run, index } of runsOf(text)) {
    if (placeOf(run) >= 0) {
      add(run, index);
    } else if (segmenter && UNSPACED.test(run)) {
      for (const part of segmenter.segment(run)) add(part.segment, index + part.index);
    } else {
      const word = run.replace(/^[#@]/, "");
      add(word, index + run.length - word.length);
    }
  }
  return words;
}

// The longest phrase of the vocabulary that starts with words[at], as one word of `size` words.
function phraseAt(text, words, at) {
  for (let size = Math.min(longestPhrase, words.length - at); size > 1; size--) {
    const own = words.slice(at, at + size);
    const joined = own.map((word) => spell(word.text).replaceAll("'", "")).join("_");
    const place = exactPlaces.get(joined) ?? plainPlaces.get(plain(joined));
    const { start } = own[0];
    const { end } = own.at(-1);
    const phrase = text.slice(start, end);
    if (place >= 0 && !/[,.;!?]/.test(phrase)) return { text: phrase, start, end, place, size };
  }
}

// What a query asks for: its words and phrases, without those that the fit drops unless it has nothing else.
function termsOf(query) {
  const typed = query.trim();
  if (!typed) return [];
  const whole = exactPlaces.get(typed) ?? exactPlaces.get(spell(typed));
  const words = wordsOf(typed);
  if (whole >= 0 || !words.length) return [{ text: typed, place: whole }];
  const terms = [];
  for (let at = 0; at < words.length; at += terms.at(-1).size ?? 1) {
    terms.push(phraseAt(typed, words, at) ?? words[at]);
  }
  const meant = terms.filter((term) => term.place >= 0 || !(isStopWord(term.text) || isShort(term.text)));
  return meant.length ? meant : terms;
}

const spansOf = remembering((text) => {
  const words = wordsOf(text);
  const spans = words.flatMap((word, at) => [phraseAt(text, words, at) ?? [], word].flat());
  return spans.map((span) => ({ ...span, plain: plain(span.text) }));
});

// Where a text has a term, in any form that the fit counts as the same word.
function hitsIn(text, term) {
  const wanted = plain(term.text);
  const isSame = (span) => span.plain === wanted || (term.place >= 0 && span.place === term.place);
  const hits = spansOf(text).filter(isSame);
  if (hits.length || (!UNSPACED.test(term.text) && /^[\p{L}\p{M}\p{Nd}]+$/u.test(term.text))) return hits;
  // A text without spaces may be cut in other places than the query, and a sign is no word.
  const start = text.indexOf(term.text);
  return start < 0 ? [] : [{ start, end: start + term.text.length }];
}
