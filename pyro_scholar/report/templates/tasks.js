// Keeps a coder's answers through a reload, and saves them as a table. It knows no right answer.
const form = byId("tasks");
const answers = () => Object.fromEntries([...new FormData(form)].filter(([, text]) => text.trim()));

function showProgress() {
  const { coder, ...done } = answers();
  byId("count").textContent = `${Object.keys(done).length} of ${all("fieldset").length} answered`;
}

function show() {
  form.reset();
  for (const [name, value] of Object.entries(recall() ?? {})) form.elements[name].value = value;
  showProgress();
}

function save() {
  if (!form.reportValidity()) return false;
  const { coder, ...done } = answers();
  const rows = Object.entries(done).map(([task, answer]) => [task, answer.trim(), coder.trim()]);
  saveTable(`answers-${coder.trim()}.csv`, [["task", "answer", "coder"], ...rows]);
  return true;
}

addEventListener("input", () => {
  keep(answers());
  showProgress();
});
addEventListener("storage", show); // another tab has changed them
form.addEventListener("submit", (event) => event.preventDefault());
byId("save").addEventListener("click", save);
byId("clear").addEventListener("click", () => {
  if (!save()) return;
  keep({});
  show();
});
show();
