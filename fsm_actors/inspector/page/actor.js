// The chosen actor: its chart, its history, its data, and the form that sends it events.

class ActorPanel {
  constructor(command) {
    this.command = command;
    $("event").oninput = () => {
      const known = Object.hasOwn(this.actor.events, $("event").value);
      $("fields").value = JSON.stringify(known ? this.actor.events[$("event").value] : {});
    };
    $("send").onsubmit = (event) => {
      event.preventDefault();
      let fields;
      try {
        fields = JSON.parse($("fields").value || "{}");
      } catch {
        return complain('The fields must be JSON, such as {"amount": 3}.');
      }
      command("send", { actor: this.actor.id, event: $("event").value, fields });
    };
  }

  show(frame) {
    const actor = (this.actor = frame.actor);
    $("actor").hidden = !actor;
    $("nobody").hidden = Boolean(actor);
    if (!actor) return;
    $("title").textContent = actor.name ?? `${actor.chart} ${actor.id}`;
    const facts = [actor.name && `${actor.chart} ${actor.id}`, ...actor.tags, actor.animation && `playing ${actor.animation}`];
    $("about").textContent = [...facts, !actor.alive && "stopped"].filter(Boolean).join(" · ");
    $("since").textContent = `since tick ${actor.since}`;
    $("send").hidden = !frame.commands.includes("send") || !actor.alive;
    $("scope").hidden = !frame.commands.includes("break");
    fill($("events"), Object.keys(actor.events), (names) => names.map((name) => new Option(name)));
    fill($("history"), actor.history, (entries) => entries.map(historyRow));
    fill($("data"), dataPairs(actor.data), definitions);
    fill($("chart"), actor.outline, (root) => [this.box(root)]);

    const stops = frame.breakpoints
      .filter((at) => at.chart === actor.chart && [null, actor.id].includes(at.actor))
      .map((at) => at.state);
    for (const box of $("chart").querySelectorAll(".state")) {
      box.classList.toggle("active", actor.active.includes(box.index));
      box.dot.setAttribute("aria-pressed", stops.includes(box.index));
      box.dot.hidden = $("scope").hidden || !box.canBeEntered;
    }
  }

  box(state) {
    const dot = element("button", "dot");
    dot.title = `Pause on entering ${state.name}`;
    dot.onclick = () =>
      this.command("break", {
        actor: this.actor.id,
        state: state.index,
        anyone: $("anyone").checked,
        on: dot.getAttribute("aria-pressed") !== "true",
      });
    const box = element(
      "div",
      `state ${state.kind} ${state.children.length ? "parent" : ""}`,
      element("div", "name", element("span", "", state.name), element("small", "", state.kind), dot),
      ...state.rows.map((row) => element("div", "row", `${row.trigger} `, element("span", "", row.effect))),
    );
    if (state.children.length) {
      box.append(element("div", "children", ...state.children.map((child) => this.box(child))));
    }
    const canBeEntered = state.index > 0 && !state.kind.endsWith("history");
    return Object.assign(box, { index: state.index, dot, canBeEntered });
  }
}

function historyRow({ tick, source, target, note, cause }) {
  const what = note ?? `${source ?? ""} → ${target}`;
  return element("tr", "", ...[tick, what, cause].map((text) => element("td", "", text)));
}

function dataPairs(data) {
  const short = (_, value) => (typeof value === "number" ? Number(value.toFixed(3)) || value : value);
  const isRecord = data !== null && typeof data === "object" && !Array.isArray(data);
  const pairs = isRecord ? Object.entries(data) : [["value", data]];
  return pairs.map(([name, value]) => [name, JSON.stringify(value, short)]);
}
