// Lists a portfolio's cash and all its weights for one date, which the slider or the chart of weights chooses.
{
  const section = document.getElementById("weights");
  const slider = document.getElementById("holdings-date");
  const tickers = JSON.parse(section.dataset.tickers);
  const { x: dates, z: weights } = JSON.parse(section.querySelector("figure script").textContent).data[0];
  const percent = new Intl.NumberFormat("en", { style: "percent", minimumFractionDigits: 1, signDisplay: "negative" });

  function listHoldings(at) {
    const held = tickers.map((ticker, row) => [ticker, weights[row][at]]).sort((a, b) => b[1] - a[1]);
    const entries = [["Cash", held.reduce((cash, [, weight]) => cash - weight, 1)], ...held].map(([name, weight]) => {
      const entry = document.createElement("div");
      entry.appendChild(document.createElement("dt")).textContent = name;
      entry.appendChild(document.createElement("dd")).textContent = percent.format(weight);
      return entry;
    });
    document.getElementById("holdings").replaceChildren(...entries);
    slider.value = at;
    slider.ariaValueText = section.querySelector("label b").textContent = dates[at].replace("T", " ");
  }

  slider.max = dates.length - 1;
  slider.addEventListener("input", () => listHoldings(slider.valueAsNumber));
  section.addEventListener("pointed", ({ detail }) => listHoldings(detail.pointIndex[1]));
  listHoldings(dates.length - 1);
}
