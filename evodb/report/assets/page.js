const config = {
  responsive: true,
  displaylogo: false,
  modeBarButtons: [["toImage", "zoom2d", "pan2d", "resetScale2d"]],
};

function show(id) {
  for (const card of document.querySelectorAll(".individual")) {
    card.hidden = card.id !== `individual-${id}`;
  }
}

async function draw(source) {
  const { data, layout } = JSON.parse(source.textContent);
  const chart = await Plotly.newPlot(source.dataset.chart, data, layout, config);
  if (chart.id === "ancestry") {
    chart.on("plotly_click", ({ points }) => show(points[0].customdata));
  }
}

Promise.all([...document.querySelectorAll("[data-chart]")].map(draw)).then(() => {
  document.body.classList.add("drawn");
});
