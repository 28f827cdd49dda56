// Drawing the figures with Plotly, to fit the window.

const NARROW = 620; // In a narrower plot, the legend goes underneath.
const PAPER = 660; // A printed page is about this wide.
const TALLEST = 470, SHORTEST = 280, LEGEND_LINE = 19;

// The size, margins and legend that suit the figure's present width.
function fitted(figure, data, layout) {
  const width = figure.clientWidth, narrow = width < NARROW;
  const listed = data.filter(trace => trace.name && trace.showlegend !== false).length;
  const room = narrow ? LEGEND_LINE * listed + 12 : 0;
  // On a phone that lies on its side, the whole plot is in view at once.
  const height = Math.max(SHORTEST, Math.min(narrow ? 343 : TALLEST, innerHeight - 50));
  const small = height < TALLEST;
  const margin = { l: small ? 50 : 85, r: small ? 8 : 20, t: 28, b: 55 + room };
  const below = { x: -0.1, y: -55 / (height - 55 - margin.t), yanchor: "top", maxheight: room + 20 };
  return {
    width,
    height: height + room,
    margin,
    font: { family: "system-ui, sans-serif", size: small ? 12 : 15, color: "#222" },
    legend: { tracegroupgap: 0, ...(narrow ? below : layout.legend) },
  };
}

// Plotly's own ticks crowd a short log axis, so they are chosen again after each zoom.
function chooseTicks(plot) {
  for (const name of ["xaxis", "yaxis"]) {
    const axis = plot.layout[name];
    if (axis.type !== "log" || axis.tickvals) continue;
    const [low, high] = axis.range, decades = high - low;
    const most = plot.layout.width < NARROW && name === "xaxis" ? 4 : 10;
    const dtick = decades > most / 4.5 ? Math.ceil(decades / most) : decades > 0.7 ? "D2" : "D1";
    const exponentformat = low > -4.6 && high < 6.4 ? "none" : "power";
    if (axis.dtick !== dtick)
      Plotly.relayout(plot, { [name + ".dtick"]: dtick, [name + ".exponentformat"]: exponentformat });
  }
}

// A slider that draws the paths up to a step.
function addSlider(plot, data) {
  const walks = data.flatMap((trace, index) =>
    trace.meta ? [{ index, x: trace.x, y: trace.y, steps: trace.meta.steps }] : []);
  if (!walks.length) return;
  const stops = [...new Set(walks.flatMap(walk => walk.steps))].sort((a, b) => a - b);
  const slider = Object.assign(document.createElement("input"),
    { type: "range", min: 0, max: stops.length - 1, value: stops.length - 1 });
  const readout = document.createElement("span"), label = document.createElement("label");
  slider.oninput = () => {
    const step = stops[slider.value];
    const upTo = key => walks.map(walk => walk[key].filter((_, i) => walk.steps[i] <= step));
    readout.textContent = "step " + step.toLocaleString("en");
    Plotly.restyle(plot, { x: upTo("x"), y: upTo("y") }, walks.map(walk => walk.index));
  };
  label.append(slider, readout);
  plot.after(label);
  slider.oninput();
}

for (const figure of document.querySelectorAll("figure")) {
  const { data, layout } = JSON.parse(figure.querySelector("script").textContent);
  const plot = figure.querySelector(".plot");
  // On a touch screen a swipe scrolls the page, until the reader chooses the zoom or the pan tool.
  const dragmode = matchMedia("(any-pointer: coarse)").matches ? false : "zoom";
  const fit = () => {
    plot.style.setProperty("--to-paper", Math.min(1, PAPER / figure.clientWidth));
    return fitted(figure, data, layout);
  };
  Plotly.newPlot(plot, data, { showlegend: true, hovermode: "closest", dragmode, ...layout, ...fit() },
    { displaylogo: false, modeBarButtons: [["zoom2d", "pan2d", "resetScale2d"]] });
  chooseTicks(plot);
  plot.on("plotly_relayout", () => chooseTicks(plot));
  addEventListener("resize", () => {
    const isResized = figure.clientWidth > 0 && figure.clientWidth !== plot.layout.width;
    if (isResized && !matchMedia("print").matches) Plotly.relayout(plot, fit());
  });
  addSlider(plot, data);
  const filename = figure.querySelector("h3").textContent.replace(/\s+/g, "_");
  figure.querySelector(".tool").onclick = () => Plotly.downloadImage(plot, { format: "svg", filename });
}
