// Zooming: charts that share an axis move together, the vertical axis fits what is in view, and a finger can zoom too.
const LOG_LABEL_PIXELS = { xaxis: 56, yaxis: 16 };
const SHORTEST_DRAG_PIXELS = 20;
const DOUBLE_TAP_MS = 400;
const wholeRanges = new Map();

function makeZoomable(chart, givenRange) {
  wholeRanges.set(chart, [...(givenRange ?? chart.layout.xaxis.range)]);
  chart.on("plotly_relayout", (change) => onZoom(chart, "yaxis.range[0]" in change));
  chart.on("plotly_restyle", () => fitVertically(chart)); // a legend's entry was clicked
  if (isTouch) zoomByTouch(chart);
  return spaceLogTicks(chart);
}

// The changes here use `Plotly.update`, which raises neither of the two events above.
async function onZoom(leader, hasOwnHeight = false) {
  const { range } = leader.layout.xaxis;
  const { axis } = leader.dataset;
  if (axis) document.dispatchEvent(new CustomEvent("zoom", { detail: range }));
  const followers = [...wholeRanges.keys()].filter((each) => axis && each !== leader && each.dataset.axis === axis);
  const own = hasOwnHeight ? spaceLogTicks(leader) : fitVertically(leader);
  await Promise.all([own, ...followers.map((each) => fitVertically(each, [...range]))]);
}

async function fitVertically(chart, newRange) {
  const range = newRange ?? chart.layout.xaxis.range;
  const change = newRange ? { "xaxis.range": newRange } : {};
  const lines = chart.data.filter((each) => each.mode === "lines" && !each.yaxis && each.visible !== "legendonly");
  if (lines.length) {
    const isWhole = chart.layout.xaxis.autorange || String(range) === String(wholeRanges.get(chart));
    const scale = chart.layout.yaxis.type === "log" ? Math.log10 : Number;
    const values = isWhole ? [] : lines.flatMap((each) => valuesWithin(each, range)).map(scale).filter(Number.isFinite);
    const [low, high] = [Math.min, Math.max].map((pick) => values.reduce((a, b) => pick(a, b), values[0]));
    const margin = 0.05 * (high - low);
    Object.assign(change, margin ? { "yaxis.range": [low - margin, high + margin] } : { "yaxis.autorange": true });
  }
  await Plotly.update(chart, {}, change);
  await spaceLogTicks(chart);
}

// These are the ends of each piece of the line that is in view. Dates are ISO text, which sorts as they do.
function valuesWithin({ x, y }, [first, last]) {
  const at = (index) => x[index]?.replace?.("T", " ") ?? x[index];
  return y.filter((value, index) => value !== null && (at(index + 1) ?? at(index)) >= first && (at(index - 1) ?? at(index)) <= last);
}

// Plotly chooses the ticks of a log axis without regard to the size of their labels.
async function spaceLogTicks(chart) {
  for (const [name, needed] of Object.entries(LOG_LABEL_PIXELS)) {
    const { type, range, _length: pixels } = chart._fullLayout[name];
    if (type !== "log") continue;
    const decades = Math.abs(range[1] - range[0]);
    const decadesALabel = (needed * decades) / pixels;
    const dtick = decadesALabel <= Math.log10(2) ? "D2" : Math.ceil(decadesALabel); // D2 labels 1, 2 and 5
    await Plotly.update(chart, {}, { [`${name}.tickmode`]: decades < 1 ? "auto" : "linear", [`${name}.dtick`]: decades < 1 ? null : dtick });
  }
}

// The browser keeps vertical drags for scrolling, and cancels their pointer (see `touch-action` in report.css).
function zoomByTouch(chart) {
  const place = (event) => event.clientX - chart.getBoundingClientRect().left;
  const ends = (event) => [start, place(event)].sort((a, b) => a - b);
  let start = null;
  let tappedAt = -Infinity;
  const letGo = () => ((start = null), (chart.style.background = ""));
  chart.onpointerdown = (event) => (start = event.target.closest(".modebar, .legend") ? null : place(event));
  chart.onpointercancel = letGo;
  chart.onpointermove = (event) => {
    if (start === null) return;
    const [left, right] = ends(event);
    chart.style.background = `linear-gradient(to right, #0000 ${left}px, #8894a640 ${left}px ${right}px, #0000 ${right}px)`;
  };
  chart.onpointerup = (event) => {
    if (start === null) return;
    const [left, right] = ends(event);
    const { xaxis } = chart._fullLayout;
    letGo();
    if (right - left >= SHORTEST_DRAG_PIXELS) {
      Plotly.relayout(chart, { "xaxis.range": [left, right].map((pixel) => xaxis.p2r(pixel - xaxis._offset)) });
    } else if (event.timeStamp - tappedAt < DOUBLE_TAP_MS) {
      Plotly.relayout(chart, { "xaxis.range": [...wholeRanges.get(chart)] });
    } else tappedAt = event.timeStamp;
  };
}
