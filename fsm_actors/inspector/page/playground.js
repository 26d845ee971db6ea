// A scenario's parameters as controls, its metrics over the previous run's, and the command that
// repeats the run. The controls hold texts, which the server parses as it does those of --set.

const roundUp = (size) => {
  const power = 10 ** Math.floor(Math.log10(size));
  return Number((power * [1, 2, 5, 10].find((n) => n * power >= size)).toPrecision(1));
};

// A float below 1 is taken for a share. Any other slider goes to at least twice its default.
function sliderRange(usual, isWhole) {
  const size = Math.abs(usual);
  const isShare = !isWhole && size < 1 && (size === 0 || size >= 0.05);
  const max = isShare ? 1 : roundUp(Math.max(2 * size, isWhole ? 10 : 0));
  const fine = 10 ** Math.floor(Math.log10(max) - 1.5);
  const step = isWhole ? Math.max(1, fine) : Number(fine.toPrecision(1));
  return { min: usual < 0 ? -max : isWhole && usual > 0 ? step : 0, max, step };
}

const isNumeral = (text) => Boolean(text?.trim()) && Number.isFinite(Number(text));

class Playground {
  edits = new Map(); // the texts that have been entered, and that no run has taken yet
  restarts = Promise.resolve();

  constructor() {
    $("setup").onsubmit = (event) => {
      event.preventDefault();
      this.restart();
    };
    $("reseed").onclick = () => this.restart({ seed: null });
    $("defaults").onclick = () => {
      this.edits.clear();
      this.restart({ settings: {} });
    };
    $("copy").onclick = () =>
      navigator.clipboard.writeText($("command").textContent).then(() => say("Copied."), (error) => say(error.message, true));
  }

  // Its part of the request for a frame.
  wishes() {
    return { runs: this.runsKey };
  }

  // Restarts go one at a time, and of those that wait only the latest is sent.
  restart(changes) {
    const wish = (this.wish = { ...changes });
    this.restarts = this.restarts.then(async () => {
      if (wish !== this.wish) return;
      const sent = new Map(this.edits);
      const order = { settings: { ...this.settings, ...Object.fromEntries(sent) }, seed: $("seed").value, ...wish };
      document.body.classList.add("starting");
      try {
        await post("restart", order);
        for (const [name, text] of sent) if (this.edits.get(name) === text) this.edits.delete(name);
        [this.settings, $("rejected").hidden] = [order.settings, true];
      } catch (error) {
        Object.assign($("rejected"), { textContent: explain(error), hidden: false });
      }
      document.body.classList.remove("starting");
      this.runsKey = null;
      refreshSoon();
    });
  }

  show({ key, play, statistics }) {
    $("playground").hidden = $("repeat").hidden = !play;
    if (!play) return;
    fill($("command"), play.command, (text) => [text]);
    $("notes").textContent = play.notes.join(" ");
    if (play.runs) [this.runs, this.runsKey] = [play.runs, play.runs_key];
    const [run, previous] = this.runs;
    if (key !== this.key) [this.key, this.settings, $("seed").value, $("scenario").textContent] = [key, play.settings, run.seed, play.name];
    if (play.runs) this.showControls(run.controls);
    this.showMetrics(run, previous, statistics.tick);
  }

  // A control is kept from run to run, so that it keeps the focus. What is being entered stays.
  showControls(controls) {
    $("defaults").hidden = !controls.length;
    fillList($("controls"), controls.map(({ text, ...control }) => control), (control) => this.makeControl(control));
    controls.forEach(({ name, text }, i) => {
      const row = $("controls").children[i];
      if (this.edits.has(name) || (row.text === text && !row.isEdited)) return;
      Object.assign(row, { text, isEdited: false, className: "" }).showText(text);
    });
  }

  makeControl({ name, type, choices, default: usual }) {
    const box = Object.assign(element(choices.length ? "select" : "input"), { id: `set-${name}` });
    const row = element("div", "", Object.assign(element("label", "", name), { htmlFor: box.id }), box);
    const enter = (text) => {
      this.edits.set(name, text);
      Object.assign(row, { isEdited: true, className: text === row.text ? "" : "untaken" });
    };
    row.onchange = ({ target }) => target.type === "text" || this.restart();
    if (type === "bool") {
      Object.assign(box, { type: "checkbox", oninput: () => enter(String(box.checked)) });
      row.showText = (text) => (box.checked = /^\s*(true|yes|on|1)\s*$/i.test(text));
      return row;
    }
    box.oninput = () => enter(box.value);
    if (choices.length) {
      box.append(...choices.map((choice) => new Option(choice, choice)));
      // --set takes an enum's names in any case.
      row.showText = (text) => (box.value = choices.includes(text) ? text : choices.find((each) => each.toLowerCase() === text?.trim().toLowerCase()));
      return row;
    }
    Object.assign(box, { type: "text", autocomplete: "off", placeholder: usual ?? "default", title: "Enter restarts the run" });
    const slider = Object.assign(element("input"), { type: "range", ariaLabel: `${name} slider` });
    slider.oninput = () => enter((box.value = slider.value));
    row.showText = (text) => {
      box.value = text ?? "";
      if (type === "text" || !isNumeral(text)) return;
      if (!slider.parentNode) box.before(Object.assign(slider, sliderRange(Number(isNumeral(usual) ? usual : text), type === "int")));
      // A value beyond the slider's end moves that end.
      if (Number(text) > slider.max) slider.max = text;
      slider.value = text;
    };
    return row;
  }

  showMetrics(run, previous, tick) {
    const names = Object.keys({ ...previous?.curves, ...run.curves }).filter((name) => run.curves[name]?.length || previous?.curves[name]?.length);
    fillList($("metrics"), names, (name) => {
      const caption = element("figcaption", "", element("span", "", name), element("small"), element("b", "work"));
      return element("figure", "", caption, element("canvas"));
    });
    names.forEach((name, i) => drawMetric($("metrics").children[i], run.curves[name] ?? [], previous?.curves[name] ?? [], tick));
    $("previous").textContent = previous && names.length ? `Dashed: the previous run, ${differences(previous, run)}.` : "";
  }
}

function differences(previous, run) {
  const isSame = ({ name, text }) => {
    const now = run.controls.find((other) => other.name === name)?.text;
    return now?.toLowerCase() === text?.toLowerCase() || (isNumeral(now) && isNumeral(text) && Number(now) === Number(text));
  };
  const changes = previous.controls.filter((control) => !isSame(control)).map(({ name, text }) => `${name} ${text ?? "at its default"}`);
  if (previous.seed !== run.seed) changes.push(`seed ${previous.seed}`);
  return `with ${changes.join(", ") || "the same values"}`;
}

// A curve is a list of ticks with values. A value that was not finite is null.
function drawMetric(figure, curve, earlier, tick) {
  const valueAt = (points) => points.findLast(([at]) => at <= tick)?.[1] ?? null;
  const [, then, now] = figure.firstChild.children;
  now.textContent = valueAt(curve) === null ? "" : shortNumber(Number(valueAt(curve)));
  then.textContent = valueAt(earlier) === null ? "" : `was ${shortNumber(Number(valueAt(earlier)))}`;
  const points = [...curve, ...earlier];
  const [ticks, values] = [points.map(([at]) => at), points.map(([, value]) => value).filter((value) => value !== null)];
  const [least, most] = values.length ? [Math.min(...values), Math.max(...values)] : [0, 0];
  const unit = roundUp((most - least || Math.abs(most) || 1) / 10);
  const ends = [Math.floor(least / unit), Math.ceil(most / unit)];
  if (ends[0] === ends[1]) ends[1]++;
  const { pen, x, y, markTick } = drawAxes(figure.lastChild, [Math.min(tick, ...ticks), Math.max(tick, ...ticks)], ends.map((end) => end * unit));
  for (const [line, color, dashes] of [[earlier, "#aab5c9", [4, 3]], [curve, "#6cb6ff", []]]) {
    pen.beginPath();
    line.forEach(([at, value], i) => value !== null && pen[line[i - 1]?.[1] === null ? "moveTo" : "lineTo"](x(at), y(value)));
    pen.setLineDash(dashes);
    Object.assign(pen, { strokeStyle: color, lineWidth: 1.5 }).stroke();
  }
  if (tick < curve.at(-1)?.[0]) markTick(tick);
}
