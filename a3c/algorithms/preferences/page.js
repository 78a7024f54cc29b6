const UNSEEN_MS = 600; // a new pair takes no answer for this long, so that a double-click labels only one
const RETRY_MS = 1000;
const SILENCE_MS = 4000; // the server answers within half a second, unless its process is suspended
const PROBLEM_MS = 6000; // time to read that an answer was not saved
const REST_SECONDS = 0.5; // on the last frame, so that the restart is not taken for motion
const SLOW = 0.25;
const NAMES = { left: "Left", right: "Right", equal: "Equal", skip: "Skip" };
const RESUME = "Your answers are saved, and a resumed run prints a new address.";
const ENDINGS = {
  finished: "Training has finished. You can close this page.",
  stopped: `The run was stopped. ${RESUME}`,
  failed: "The run failed:",
};
const element = (id) => document.getElementById(id);
const isOn = (id) => element(id).getAttribute("aria-pressed") === "true";
const count = (number) => number.toLocaleString("en");

let state = null;
let shown = null; // the pair on screen: its id and sheets, and how long it has been seen and played
let spentTurn = null; // the turn in which this page last sent something
let isSilent = false;
let complainedAt = 0;

// Rewriting the same text would make a screen reader repeat it.
function write(id, text) {
  if (element(id).textContent !== text) element(id).textContent = text;
}

function complain(text) {
  element("problem").hidden = !text;
  write("problem", text);
  complainedAt = performance.now();
}

function announce(title, status) {
  document.title = `${title} · a3c`;
  write("status", status);
}

function onSilence() {
  isSilent = true;
  markButtons();
  announce("Not responding", "The run does not respond. If it was suspended, as by Ctrl-Z, this page goes on when it does.");
}

const mayAnswer = () => !isSilent && shown?.seen >= UNSEEN_MS && shown.id !== spentTurn;
const mayUndo = () => !isSilent && Boolean(state?.last) && state.turn !== spentTurn;

// Not `disabled`, which would take the keyboard's focus away.
function markButtons() {
  for (const button of element("choices").children) button.ariaDisabled = String(!mayAnswer());
  element("undo").ariaDisabled = String(!mayUndo());
  element("clips").classList.toggle("waiting", !shown || isSilent);
}

function statusText() {
  const place = state.round_size - state.left;
  if (state.ending) return `${ENDINGS[state.ending] ?? ENDINGS.finished} ${state.error ?? ""}`.trim();
  if (state.is_closed) return "Training has ended, and the run is saving its results.";
  if (state.left) return place < 0 ? "An earlier pair again" : `Pair ${place + 1} of ${state.round_size} in this round`;
  if (state.answered >= state.budget) return "That was the last pair. Training goes on; you can close this page.";
  return "The agent is training. The next pairs will appear here.";
}

async function loadSheet(query, side) {
  const response = await fetch(`clip/${query}/${side}`);
  return response.ok ? createImageBitmap(await response.blob()) : null;
}

// The server holds the request until something changes, so this also works in a hidden tab, whose timers are slowed.
async function refresh() {
  const response = await fetch(state ? `state/${state.turn}` : "state");
  if (!response.ok) throw new Error(response.statusText);
  state = await response.json();
  isSilent = false;
  if (state.query !== shown?.id) shown = null;
  const isOver = state.ending ? state.ending !== "failed" : performance.now() - complainedAt > PROBLEM_MS;
  if (isOver) complain("");
  markButtons();
  announce(state.query ? "Which is better?" : state.is_closed ? "Ended" : "Waiting", statusText());
  write("env", state.env ?? "");
  write("instruction", state.instruction);
  write("last", state.last ? `Last answer: ${NAMES[state.last]}` : "");
  write("answered", `${count(state.answered)} of ${count(state.budget)} answers`);
  write("steps", `${count(state.steps)} of ${state.is_timed ? "about " : ""}${count(state.total_steps)} steps`);
  element("budget").value = state.answered / state.budget;
  element("training").value = state.steps / state.total_steps;
  if (state.query && !shown) {
    const sheets = await Promise.all([0, 1].map((side) => loadSheet(state.query, side)));
    if (sheets.every(Boolean)) shown = { id: state.query, sheets, seen: 0, played: 0 };
    element("pause").ariaPressed = "false";
  }
}

async function send(choice) {
  spentTurn = state.turn;
  complain("");
  markButtons();
  const headers = { "Content-Type": "application/json" };
  const body = JSON.stringify({ query: spentTurn, choice });
  const response = await fetch("label", { method: "POST", headers, body }).catch(() => null);
  if (response?.ok) return;
  const reason = (await response?.text()) ?? "the run cannot be reached";
  complain(`Your ${choice === "undo" ? "undo" : `answer “${NAMES[choice]}”`} was not saved: ${reason}.`);
  spentTurn = null;
}

// Both clips follow one clock. A sheet holds its frames in a grid that is ceil(sqrt(frames)) wide.
let drawnAt = 0;
function draw(now) {
  requestAnimationFrame(draw);
  const passed = Math.min(now - drawnAt, 200); // nothing is drawn while the tab is hidden
  drawnAt = now;
  markButtons();
  if (!shown) return;
  shown.seen += passed;
  shown.played += isOn("pause") ? 0 : (passed / 1000) * (isOn("slow") ? SLOW : 1);
  const { frames, frames_per_second: rate } = state;
  const frame = Math.min(Math.floor((shown.played % (frames / rate + REST_SECONDS)) * rate), frames - 1);
  const columns = Math.ceil(Math.sqrt(frames));
  ["left", "right"].map(element).forEach((canvas, side) => {
    const size = shown.sheets[side].width / columns;
    if (canvas.width !== size || canvas.height !== size) canvas.width = canvas.height = size;
    canvas.getContext("2d").drawImage(shown.sheets[side], -(frame % columns) * size, -Math.floor(frame / columns) * size);
  });
  element("playhead").value = (frame + 1) / frames;
}

for (const button of element("choices").children) button.onclick = () => mayAnswer() && send(button.dataset.choice);
for (const id of ["pause", "slow"]) element(id).onclick = () => (element(id).ariaPressed = String(!isOn(id)));
element("undo").onclick = (event) => event.detail < 2 && mayUndo() && send("undo");
// A button that kept the focus after a click would be pressed again by Space or Enter. The keyboard's clicks have no detail.
document.addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur());
document.addEventListener("keydown", (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  const button = [...document.querySelectorAll("button")].find((each) => each.ariaKeyShortcuts.toLowerCase() === event.key.toLowerCase());
  // A held key must not label pairs that nobody has watched.
  if (button || (event.repeat && event.key === "Enter")) event.preventDefault();
  if (button && !event.repeat) button.click();
});

requestAnimationFrame(draw);
while (!state?.ending) {
  const watchdog = setTimeout(onSilence, SILENCE_MS);
  await refresh().finally(() => clearTimeout(watchdog)).catch(() => {
    if (state?.ending) return;
    state = shown = null;
    announce("Unreachable", `The run cannot be reached: it was killed, or the connection was lost. ${RESUME}`);
    return new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  });
}
