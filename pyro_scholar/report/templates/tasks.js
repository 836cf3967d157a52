// Keeps a coder's answers through a reload, and saves and loads them. It knows no right answer.
const form = byId("tasks");
const coderField = form.elements.coder;
const tasks = new Map(all("fieldset").map((set) => [set.elements[0].name, set]));
const counted = (number) => `${number} ${number === 1 ? "answer" : "answers"}`;
let saved; // the signature of the answers that were last saved or loaded

function answers() {
  const pairs = [...new FormData(form)].map(([task, answer]) => [task, answer.trim()]);
  return new Map(pairs.filter(([task, answer]) => answer && tasks.has(task)));
}
const signature = (given) => JSON.stringify([...given].sort());
const isUnsaved = () => answers().size > 0 && signature(answers()) !== saved;
const coder = () => coderField.value.trim();
const fileName = () => `answers-${coder()}.csv`;

function say(text) {
  byId("message").textContent = text;
}

function showProgress() {
  const given = answers();
  for (const [task, set] of tasks) set.classList.toggle("answered", given.has(task));
  byId("count").textContent = `${given.size} of ${tasks.size} answered`;
  byId("state").textContent = isUnsaved() ? "Unsaved changes" : "";
  byId("next").disabled = given.size === tasks.size;
}

function store() {
  keep({ coder: coderField.value, answers: [...answers()], saved });
  showProgress();
}

function fill(name, given) {
  form.reset();
  coderField.value = name;
  for (const [task, answer] of given) form.elements[task].value = answer;
}

function restore() {
  const work = recall();
  fill(work?.coder ?? "", work?.answers ?? []);
  saved = work?.saved;
  showProgress();
}

// The next open task after the one that was last visited, and then from the top again.
let visited = null;
form.addEventListener("focusin", ({ target }) => (visited = target.closest("fieldset")));
function goToUnanswered() {
  const sets = [...tasks.values()];
  const after = sets.indexOf(visited) + 1;
  const next = [...sets.slice(after), ...sets].find((set) => !set.classList.contains("answered"));
  next.elements[0].focus({ preventScroll: true });
  visited = next;
  scrollBy(0, next.getBoundingClientRect().top - document.querySelector("nav").offsetHeight - 16);
}

function save() {
  if (!form.reportValidity()) return;
  const given = answers();
  try {
    saveTable(fileName(), [["task", "answer", "coder"], ...[...given].map((row) => [...row, coder()])]);
  } catch {
    return say("The download failed. Your answers are still here.");
  }
  saved = signature(given);
  store();
  const open = tasks.size - given.size;
  const rest = open ? ` Tasks with no answer: ${open}.` : "";
  say(`Look for ${fileName()} in your downloads. It has ${counted(given.size)}.${rest}`);
}

// A page cannot see whether a download arrived, so it always asks.
function clear() {
  const check = isUnsaved() ? "They are not all saved." : `First check that you have ${fileName()}.`;
  const { size } = answers();
  if (size && !confirm(`Erase ${counted(size)} from this browser? ${check}`)) return;
  fill("", []);
  saved = undefined;
  visited = null;
  store();
  say("");
}

// A spreadsheet may have saved the file again, with other quotes or another separator.
function parseTable(text) {
  const separator = text.match(/[,;\t]/)?.[0] ?? ",";
  const cell = new RegExp(`(?:"((?:[^"]|"")*)"|([^${separator}\\r\\n]*))(${separator}|\\r\\n?|\\n|$)`, "gy");
  const rows = [[]];
  for (const [, quoted, bare, end] of text.matchAll(cell)) {
    rows.at(-1).push(fromInert(quoted?.replaceAll('""', '"') ?? bare).trim());
    if (end !== separator) rows.push([]);
  }
  return rows.filter((row) => row.some(Boolean));
}

// A file's coder and answers. It throws the reason why they cannot be loaded.
function readAnswers(text) {
  const [header = [], ...rows] = parseTable(text);
  const column = (name) => header.findIndex((cell) => cell.toLowerCase() === name);
  if (column("task") < 0 || column("answer") < 0) throw "It has no columns “task” and “answer”.";
  const coders = new Set(rows.map((row) => row[column("coder")]).filter(Boolean));
  if (coders.size > 1) throw "It has the answers of several coders.";
  const given = new Map();
  for (const row of rows.filter((row) => row[column("answer")])) {
    const task = row[column("task")];
    const typed = row[column("answer")];
    if (!tasks.has(task)) throw "It answers other tasks than these.";
    const choices = all("[type=radio]", tasks.get(task)).map((input) => input.value);
    const answer = choices.length ? choices.find((each) => each.toLowerCase() === typed.toLowerCase()) : typed;
    if (!answer) throw `It answers ${task} with “${typed}”, which is not one of the choices.`;
    given.set(task, answer);
  }
  return { name: [...coders][0] ?? coder(), given };
}

// One coder's answers are joined to those here. Another's take their place.
function load(text) {
  const { name, given } = readAnswers(text);
  const here = answers();
  const isSameCoder = !coder() || name.toLowerCase() === coder().toLowerCase();
  const isLost = ([task, answer]) => !isSameCoder || (given.has(task) && given.get(task) !== answer);
  const lost = [...here].filter(isLost).length;
  if (lost && !confirm(`Replace ${counted(lost)} in this browser with what the file has?`)) return;
  fill(name, isSameCoder ? [...here, ...given] : given);
  saved = signature(given);
  store();
  say(`Loaded ${counted(given.size)}.`);
}

byId("file").addEventListener("change", async ({ target }) => {
  const [file] = target.files;
  if (!file) return;
  try {
    load(await file.text());
  } catch (reason) {
    say(`${file.name} was not loaded. ${reason}`);
  }
  target.value = ""; // so that the same file can be chosen again
});
addEventListener("input", ({ target }) => {
  if (target.form !== form) return;
  say("");
  store();
});
addEventListener("storage", restore); // another tab has changed them
form.addEventListener("submit", (event) => event.preventDefault());
byId("next").addEventListener("click", goToUnanswered);
byId("save").addEventListener("click", save);
byId("load").addEventListener("click", () => byId("file").click());
byId("clear").addEventListener("click", clear);
askBeforeLosing(isUnsaved);
restore();
