// Draws the charts and makes the buttons work. The other script of the page defines `site`.
const isTouch = matchMedia("(pointer: coarse)").matches;
const config = { responsive: true, displayModeBar: false, doubleClick: "reset", showTips: false };

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Plotly wants its labels escaped, and here they are text again.
const plain = (label) => String(label).replaceAll("&lt;", "<").replaceAll("&gt;", ">").replaceAll("&amp;", "&");
const short = (value) => (typeof value === "number" ? String(Number(value.toPrecision(6))) : plain(value));
const named = (plot) => plot.data.filter((trace) => trace.meta.name);
const titles = (plot) => ["xaxis", "yaxis"].map((axis) => plain(plot.layout[axis].title.text.replaceAll("<br>", " ")).replace(/ \((low|high)er is better\)$/, ""));

function linkTo(address) {
  const id = address.match(/individuals\/(\d+)$/)?.[1];
  const text = id ? `individual ${id}` : "open";
  const href = site.href(address);
  return href ? element("a", { href }, text) : id ? text : "";
}

function describe(figure, trace, place) {
  const plot = figure.querySelector(".plot");
  const [address, caption] = trace.customdata?.[place] ?? ["", ""];
  const values = [trace.x[place], trace.y[place]].map((value, axis) => `${titles(plot)[axis]} ${short(value)}`.trim());
  const said = [`${trace.meta.name}: ${values.join(", ")}`, caption].filter(Boolean).join(" · ");
  const link = address && linkTo(address);
  figure.querySelector("figcaption").replaceChildren(said, link ? " · " : "", link);
  figure.address = address;
  const [x, y] = [trace.x[place], trace.y[place]];
  const ring = plot.querySelector(".ring") ?? plot.appendChild(element("i", { className: "ring" }));
  // Plotly has no public way from a value to a pixel, so these are the axes that its events carry.
  const { xaxis, yaxis } = plot._fullLayout;
  ring.hidden = trace.type !== "scatter" || y === null;
  Object.assign(ring.style, { left: `${xaxis.d2p(x) + xaxis._offset}px`, top: `${yaxis.d2p(y) + yaxis._offset}px` });
}

function steer(figure, event) {
  const traces = named(figure.querySelector(".plot")).filter((trace) => trace.visible !== false && trace.x.length);
  const moves = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0], Home: [0, -Infinity], End: [0, Infinity] };
  if (event.key === "Enter" && figure.address) site.open(figure.address);
  if (!(event.key in moves) || !traces.length) return;
  event.preventDefault();
  const [down, right] = moves[event.key];
  const [row, place] = figure.cursor ?? [traces.length - 1, -1];
  const next = (row + down + traces.length) % traces.length;
  figure.cursor = [next, Math.max(0, Math.min(place + right, traces[next].x.length - 1))];
  describe(figure, traces[next], figure.cursor[1]);
}

function tabulate(figure) {
  const plot = figure.querySelector(".plot");
  const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  const rows = named(plot).flatMap((trace) =>
    trace.x.map((x, place) => {
      const [address, caption] = trace.customdata?.[place] ?? ["", ""];
      return row("td", [trace.meta.name, plain(x), plain(trace.y[place] ?? ""), address && linkTo(address), caption]);
    }),
  );
  const head = element("thead", {}, row("th", ["", ...titles(plot), "", ""]));
  figure.querySelector(".alternative").replaceChildren(element("table", {}, head, element("tbody", {}, ...rows)));
}

function legend(figure, plot) {
  const buttons = named(plot).map((trace) => {
    const swatch = element("i", {});
    swatch.style.background = trace.meta.colour;
    const button = element("button", { type: "button", ariaPressed: String(trace.visible !== false) }, swatch, trace.meta.name);
    button.onclick = () => {
      const visible = (figure.shown[trace.meta.name] = button.ariaPressed === "false");
      button.ariaPressed = String(visible);
      Plotly.restyle(plot, { visible }, plot.data.findIndex((each) => each.meta.name === trace.meta.name));
    };
    return button;
  });
  const names = named(plot).map((trace) => trace.meta.name).join("\n");
  if (names !== figure.names) figure.querySelector(".legend").replaceChildren(...(buttons.length > 1 ? buttons : []));
  figure.names = names;
}

async function draw(figure) {
  const plot = figure.querySelector(".plot");
  const { data, layout } = JSON.parse(figure.querySelector("script").textContent);
  plot.style.height = `${layout.height}px`;
  await site.plotly();
  const isNew = !figure.shown;
  figure.shown ??= {};
  figure.drag ??= isTouch ? false : (layout.dragmode ?? "zoom"); // a swipe is for scrolling the page
  figure.querySelector("[data-does=pan]").ariaPressed = String(figure.drag === "pan");
  for (const trace of data) trace.visible = figure.shown[trace.meta.name] ?? trace.visible ?? true;
  await Plotly.react(plot, data, { ...layout, ...figure.ranges?.(layout), dragmode: figure.drag }, config);
  legend(figure, plot);
  if (!figure.querySelector(".alternative").hidden) tabulate(figure);
  if (!isNew) return;
  plot.on("plotly_hover", ({ points: [point] }) => describe(figure, point.data, point.pointNumber));
  plot.on("plotly_click", ({ points: [point] }) => {
    describe(figure, point.data, point.pointNumber);
    if (figure.address) site.open(figure.address);
  });
  plot.on("plotly_relayout", () => plot.querySelector(".ring")?.remove());
  plot.onkeydown = (event) => steer(figure, event);
}

function zoom(figure, factor) {
  const plot = figure.querySelector(".plot");
  const ranges = ["xaxis", "yaxis"].map((axis) => {
    const [low, high] = plot.layout[axis].range;
    const [middle, half] = [(low + high) / 2, ((high - low) / 2) * factor];
    return [axis, [middle - half, middle + half]];
  });
  figure.ranges = (layout) => Object.fromEntries(ranges.map(([axis, range]) => [axis, { ...layout[axis], range, autorange: false }]));
  draw(figure);
}

const actions = {
  copy: (button) => {
    getSelection().selectAllChildren(button.parentElement.querySelector("pre"));
    navigator.clipboard?.writeText(getSelection().toString()).catch(() => {}); // it stays selected
  },
  in: (button, figure) => zoom(figure, 0.6),
  out: (button, figure) => zoom(figure, 1 / 0.6),
  pan: (button, figure) => {
    figure.drag = figure.drag !== "pan" ? "pan" : isTouch ? false : "zoom";
    draw(figure);
  },
  reset: (button, figure) => {
    figure.ranges = () => ({ uirevision: (figure.resets = (figure.resets ?? 0) + 1) });
    draw(figure).then(() => (figure.ranges = () => ({ uirevision: figure.resets })));
  },
  svg: (button, figure) => {
    const { data, layout } = figure.querySelector(".plot");
    const size = { width: 900, height: layout.height + 120 };
    Plotly.downloadImage({ data, layout: { ...layout, ...size, showlegend: true } }, { format: "svg", filename: figure.dataset.title, ...size });
  },
  table: (button, figure) => {
    const table = figure.querySelector(".alternative");
    button.ariaPressed = String(table.hidden);
    table.hidden = !table.hidden;
    tabulate(figure);
  },
};

document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-does]");
  if (button) actions[button.dataset.does](button, button.closest("figure"));
});

function markTab(address) {
  for (const tab of document.querySelectorAll(".tabs a")) {
    tab.ariaCurrent = tab.getAttribute("href").replace(/^#/, "") === address.replace(/ancestry\/.*/, "ancestry/best") ? "page" : null;
  }
}
