// Draws each `.chart` from the JSON that follows it, in the page's own colours.
const charts = [...document.querySelectorAll(".chart")];
const isTouch = matchMedia("(pointer: coarse)").matches;
const OPTIONS = {
  displaylogo: false,
  showTips: false,
  modeBarButtons: [[...(isTouch ? [] : ["zoom2d", "pan2d"]), "zoomIn2d", "zoomOut2d", "resetScale2d"]],
  displayModeBar: isTouch || "hover",
  doubleClick: !isTouch && "reset",
};

function layoutFor({ data, layout, height, axis }, width) {
  const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
  const grid = { gridcolor: colour("rule"), zerolinecolor: colour("rule"), linecolor: colour("faint") };
  return {
    hovermode: "x unified",
    showlegend: data.filter((trace) => trace.showlegend !== false).length > 1,
    ...structuredClone(layout),
    width,
    height,
    dragmode: isTouch ? false : "zoom", // Plotly's dragging would keep a finger from scrolling past
    margin: { l: 52, r: 10, t: isTouch ? 26 : 8, b: 28 },
    paper_bgcolor: "#0000",
    plot_bgcolor: "#0000",
    font: { color: colour("faint"), family: "system-ui, sans-serif", size: 12 },
    hoverlabel: { bgcolor: colour("panel"), bordercolor: colour("rule"), font: { color: colour("ink") }, namelength: 40 },
    modebar: { bgcolor: "#0000", color: colour("faint"), activecolor: colour("ink") },
    legend: { orientation: "h", x: 0, y: 0, yref: "container", yanchor: "bottom", traceorder: "normal", maxheight: 1 },
    xaxis: { ...grid, showline: true, automargin: true, ...structuredClone(layout.xaxis) },
    yaxis: { ...grid, fixedrange: Boolean(axis), automargin: !axis, hoverformat: ",.4~r", ...structuredClone(layout.yaxis) },
  };
}

async function draw(chart) {
  const figure = JSON.parse(chart.nextElementSibling.textContent);
  const isNew = !chart.data;
  await Plotly.react(chart, figure.data, layoutFor(figure, chart.clientWidth), OPTIONS);
  // The legend goes below the axis, and takes none of the plot's height.
  const legend = chart.querySelector(".legend .bg")?.getBoundingClientRect().height;
  if (legend) await Plotly.relayout(chart, { height: figure.height + legend + 8, "margin.b": 36 + legend });
  chart.dataset.axis = figure.axis;
  if (isNew) chart.on("plotly_hover", ({ points }) => chart.dispatchEvent(new CustomEvent("pointed", { bubbles: true, detail: points[0] })));
  await (isNew ? makeZoomable(chart, figure.layout.xaxis?.range) : onZoom(chart));
}

async function drawAll() {
  for (const chart of charts) {
    if (window.Plotly) await draw(chart);
    else chart.textContent = "The charting library is not beside this folder. `a3c report` writes a page that holds it.";
  }
  document.body.dataset.drawn = "true";
}

let drawing = drawAll();
let drawnWidth = innerWidth;
const drawAgain = () => (drawing = drawing.then(drawAll));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAgain);
addEventListener("resize", () => {
  if (innerWidth !== drawnWidth) setTimeout((width) => width === innerWidth && drawAgain(), 200, (drawnWidth = innerWidth));
});
