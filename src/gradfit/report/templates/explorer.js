// Draws runs that Python computed. Positions arrive as thousandths of a panel.
const byId = (id) => document.getElementById(id);
const scenes = JSON.parse(byId("scenes").textContent);
const [method, rate, standardize, play, step] =
  ["method", "rate", "standardize", "play", "step"].map(byId);

const LEFT = 84, TOP = 10, WIDTH = 380, HEIGHT = 290;
const scaled = ([x, y]) => [x * WIDTH / 1000, y * HEIGHT / 1000];
const points = (positions) => positions.map(scaled).join(" ");

function add(parent, tag, attributes, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

/** Draws the axes and the backdrop, and returns a function that shows a run up to some step. */
function panel(svg, axes, contours = [], optimum = []) {
  svg.replaceChildren();
  svg.setAttribute("viewBox", `0 0 ${LEFT + WIDTH + 16} ${TOP + HEIGHT + 48}`);
  const origin = add(svg, "g", { transform: `translate(${LEFT} ${TOP})` });
  for (const [text, position] of axes.x.ticks) {
    const [x] = scaled([position, 0]);
    add(origin, "line", { class: "grid", x1: x, x2: x, y2: HEIGHT });
    add(origin, "text", { x, y: HEIGHT + 18, "text-anchor": "middle" }, text);
  }
  for (const [text, position] of axes.y.ticks) {
    const [, y] = scaled([0, position]);
    add(origin, "line", { class: "grid", y1: y, y2: y, x2: WIDTH });
    add(origin, "text", { x: -6, y: y + 4, "text-anchor": "end" }, text);
  }
  const upright = `translate(${14 - LEFT} ${HEIGHT / 2}) rotate(-90)`;
  add(origin, "text", { x: WIDTH / 2, y: HEIGHT + 40, "text-anchor": "middle" }, axes.x.label);
  add(origin, "text", { transform: upright, "text-anchor": "middle" }, axes.y.label);
  add(origin, "rect", { class: "frame", width: WIDTH, height: HEIGHT });

  const area = add(origin, "svg", { width: WIDTH, height: HEIGHT });
  for (const line of contours) add(area, "polyline", { class: "contour", points: points(line) });
  const ahead = add(area, "polyline", { class: "ahead" });
  const trail = add(area, "polyline", { class: "trail" });
  const start = add(origin, "circle", { class: "start", r: 4 });
  const point = add(origin, "circle", { class: "point", r: 7 });
  for (const [x, y] of optimum.map(scaled)) {
    const star = "M0-8 2-2.5 8-2.5 3 1 5 7 0 3.5-5 7-3 1-8-2.5-2-2.5Z";
    add(origin, "path", { class: "optimum", d: star, transform: `translate(${x} ${y})` });
  }
  // A point that has left the panel waits at its edge.
  const place = (circle, position) => {
    const [x, y] = scaled(position.map((share) => Math.min(Math.max(share, 0), 1000)));
    circle.setAttribute("cx", x);
    circle.setAttribute("cy", y);
  };
  return (positions, k) => {
    ahead.setAttribute("points", points(positions));
    trail.setAttribute("points", points(positions.slice(0, k + 1)));
    place(start, positions[0]);
    place(point, positions[k]);
  };
}

let scene, run, showPath, showCurve, timer;

function showScene() {
  const chosen = method.value;
  scene = scenes.find((each) => each.standardized === standardize.checked);
  showPath = panel(byId("plane"), scene.plane, scene.contours, scene.optimum);
  showCurve = panel(byId("chart"), scene.chart);
  byId("about").textContent = scene.about;
  method.replaceChildren(
    ...scene.methods.map(({ name }) => new Option(name, name, false, name === chosen)),
  );
  showMethod();
}

function showMethod() {
  const { runs, first } = scene.methods[method.selectedIndex];
  rate.max = runs.length - 1;
  rate.value = first;
  rate.disabled = runs.length === 1;
  showRun();
}

function showRun() {
  pause();
  run = scene.methods[method.selectedIndex].runs[rate.valueAsNumber];
  byId("rate-shown").textContent = run.rate ?? "chosen at each step";
  rate.setAttribute("aria-valuetext", byId("rate-shown").textContent);
  byId("outcome").textContent = run.outcome;
  byId("outcome").className = `verdict ${run.status}`;
  step.max = run.path.length - 1;
  step.value = step.max;
  showStep();
}

function showStep() {
  const k = step.valueAsNumber;
  showPath(run.path, k);
  showCurve(run.heights.map((height, j) => [1000 * j / scene.steps, height]), k);
  byId("step-shown").textContent = k;
  byId("cost-shown").textContent = run.costs[k];
}

function pause() {
  clearTimeout(timer);
  timer = undefined;
  play.textContent = "Play";
}

/** Starts slowly, since the first steps are the long ones. */
function advance() {
  showStep();
  if (step.value === step.max) return pause();
  timer = setTimeout(() => {
    step.stepUp();
    advance();
  }, 12 + 400 / (1 + step.valueAsNumber / 3));
}

play.addEventListener("click", () => {
  if (timer !== undefined) return pause();
  if (step.value === step.max) step.value = 0;
  play.textContent = "Pause";
  advance();
});
step.addEventListener("input", () => {
  pause();
  showStep();
});
rate.addEventListener("input", showRun);
method.addEventListener("change", showMethod);
standardize.addEventListener("change", showScene);

standardize.checked = scenes[0].standardized;
standardize.disabled = scenes.length === 1;
showScene();
