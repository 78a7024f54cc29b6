const POLL_MS = 300;
const PAUSE_SECONDS = 0.5; // on the last frame, so that the restart is not taken for motion
const element = (id) => document.getElementById(id);
const buttons = [...element("choices").querySelectorAll("button")];

let shown = null; // the query on screen, if it can be answered
let answered = null;
let wake = () => {};

function show(query) {
  shown = query;
  element("choices").disabled = !query;
  element("clips").classList.toggle("waiting", !query);
  document.title = query ? "Which is better? · a3c" : "Waiting · a3c";
}

function say(text) {
  // Rewriting the same text would make a screen reader repeat it.
  if (element("status").textContent !== text) element("status").textContent = text;
}

async function loadSheet(query, side) {
  const response = await fetch(`clip/${query}/${side}`);
  return response.ok ? createImageBitmap(await response.blob()) : null;
}

async function refresh() {
  const response = await fetch("state");
  if (!response.ok) throw new Error(response.statusText);
  const state = await response.json();
  if (state.query !== shown?.id) {
    show(null);
    if (state.query && state.query !== answered) {
      const sheets = await Promise.all([0, 1].map((side) => loadSheet(state.query, side)));
      if (sheets.every(Boolean)) {
        show({ id: state.query, sheets, frames: state.frames, rate: state.frames_per_second, since: performance.now() });
      }
    }
  }
  const count = (number) => number.toLocaleString("en");
  element("answered").textContent = `${count(state.answered)} of ${count(state.budget)} answers`;
  element("budget").value = state.answered / state.budget;
  element("steps").textContent = `${count(state.steps)} of ${count(state.total_steps)} steps`;
  element("training").value = state.steps / state.total_steps;
  const place = state.answered - state.round_start;
  if (place < state.round_size) say(`Pair ${place + 1} of ${state.round_size} in this round`);
  else if (state.answered >= state.budget) say("That was the last pair. Training goes on; you can close this page.");
  else say("The agent is training. The next pairs will appear here.");
}

async function answer(choice) {
  if (!shown) return;
  answered = shown.id;
  show(null);
  const headers = { "Content-Type": "application/json" };
  const body = JSON.stringify({ query: answered, choice });
  const response = await fetch("label", { method: "POST", headers, body }).catch(() => null);
  if (!response?.ok) answered = null; // if it is still open, it is shown again
  wake();
}

// Both clips follow one clock. A sheet holds its frames in a grid that is ceil(sqrt(frames)) wide.
function draw() {
  requestAnimationFrame(draw);
  if (!shown) return;
  const { sheets, frames, rate, since } = shown;
  const seconds = ((performance.now() - since) / 1000) % (frames / rate + PAUSE_SECONDS);
  const frame = Math.min(Math.floor(seconds * rate), frames - 1);
  const columns = Math.ceil(Math.sqrt(frames));
  ["left", "right"].map(element).forEach((canvas, side) => {
    const size = sheets[side].width / columns;
    if (canvas.width !== size || canvas.height !== size) canvas.width = canvas.height = size;
    canvas.getContext("2d").drawImage(sheets[side], -(frame % columns) * size, -Math.floor(frame / columns) * size);
  });
  element("playhead").value = (frame + 1) / frames;
}

for (const button of buttons) button.addEventListener("click", () => answer(button.dataset.choice));
document.addEventListener("keydown", (event) => {
  const button = buttons.find((each) => each.getAttribute("aria-keyshortcuts") === event.key);
  if (!button || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  // A held key must not label pairs that nobody has watched.
  if (!event.repeat) answer(button.dataset.choice);
});

draw();
for (;;) {
  await refresh().catch(() => {
    show(null);
    say("The run has ended or cannot be reached. A resumed run prints a new address.");
  });
  await new Promise((resolve) => {
    wake = resolve;
    setTimeout(resolve, POLL_MS);
  });
}
