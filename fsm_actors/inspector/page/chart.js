// The chosen actor's chart: a diagram with its arrows, and an outline with every row.

class ChartPanel {
  constructor() {
    $("enlarge").onclick = () => this.enlarge(!$("drawing").classList.contains("large"));
  }

  enlarge(on) {
    $("drawing").classList.toggle("large", on);
    $("enlarge").textContent = on ? "Shrink" : "Enlarge";
  }

  take(chart) {
    this.chart = chart;
    this.litKey = null;
    $("chart").replaceChildren(this.box(chart.outline));
    $("undrawn").textContent = chart.note;
    $("drawing").hidden = !chart.svg;
    $("diagram").replaceChildren(...(chart.svg ? [readDiagram(chart.svg)] : []));
  }

  show(frame, causes) {
    const { actor } = frame;
    const rows = causes.map((cause) => cause.row).filter(Boolean);
    const arrows = rows.flatMap((row) => this.chart.arrows[row] ?? []);
    const pauses = frame.pauses.filter((at) => at.chart === actor.chart && (at.anyone || at.actor === actor.id));
    for (const box of $("plan").querySelectorAll("[data-state]")) {
      const index = Number(box.dataset.state);
      box.classList.toggle("active", actor.active.includes(index));
      box.classList.toggle("suspended", actor.suspended.includes(index));
      box.classList.toggle("lit", causes.some((cause) => cause.state === index));
      if (!box.dot) continue;
      const pause = pauses.find((at) => at.state === box.stateName);
      Object.assign(box.dot, { pause, hidden: !frame.commands.includes("break") });
      box.dot.setAttribute("aria-pressed", Boolean(pause));
      box.dot.textContent = pause?.anyone ? "any" : "";
    }
    for (const row of $("chart").querySelectorAll(".row")) row.classList.toggle("lit", rows.includes(row.dataset.row));
    for (const edge of $("diagram").querySelectorAll(".edge")) edge.classList.toggle("lit", arrows.includes(edge.dataset.ends));
    const litKey = JSON.stringify([actor.id, causes]);
    const first = $("chart").querySelector(".row.lit, .state.lit > .name");
    if (first && litKey !== this.litKey && !$("chart").matches(":hover")) scrollWithin($("chart"), first);
    this.litKey = litKey;
  }

  box(state) {
    const toggle = () =>
      command("break", dot.pause ? { pause: dot.pause.number, on: false } : { actor: chosen, state: state.index });
    const canBeEntered = state.index > 0 && !state.kind.endsWith("history");
    const dot = canBeEntered ? button("dot", `Pause on entering ${state.name}`, toggle) : "";
    const box = element(
      "div",
      `state ${state.kind} ${state.children.length ? "parent" : ""}`,
      element("div", "name", element("span", "", state.name), element("small", "", state.kind), dot),
      ...state.rows.map(({ id, trigger, effect, place }) => {
        const row = element("div", "row", `${trigger} `, element("span", "", effect));
        [row.dataset.row, row.title] = [id, place];
        return row;
      }),
    );
    if (state.children.length) {
      box.append(element("div", "children", ...state.children.map((child) => this.box(child))));
    }
    box.dataset.state = state.index;
    return Object.assign(box, { dot, stateName: state.name });
  }
}

// Graphviz's SVG, with each state and arrow marked. The style sheet colors it.
function readDiagram(text) {
  const svg = new DOMParser().parseFromString(text, "image/svg+xml").documentElement;
  for (const group of svg.querySelectorAll("g")) {
    const title = group.querySelector(":scope > title");
    if (group.classList.contains("edge")) group.dataset.ends = title.textContent;
    if (/^s\d+$/.test(group.id)) group.dataset.state = group.id.slice(1);
    title?.remove();
    group.removeAttribute("id");
  }
  return svg;
}

// All the world's pauses, whoever is chosen.
function showPauses(frame) {
  fillList($("pauses"), frame.pauses.map(({ anyone, ...pause }) => pause), ({ number, chart, state, actor, name }) => {
    const box = Object.assign(element("input"), { type: "checkbox" });
    box.onchange = () => command("break", { pause: number, anyone: box.checked });
    const remove = button("remove", "Remove this pause", () => command("break", { pause: number, on: false }), "×");
    const who = Object.assign(element("span"), { link: actorLink({ id: actor, name }) });
    const what = element("span", "", "Pause when ", who, " enters ", element("b", "", state));
    return Object.assign(element("li", "", what, element("label", "", box, `any ${chart}`), remove), { box, who });
  });
  frame.pauses.forEach(({ anyone, chart }, i) => {
    const { box, who } = $("pauses").children[i];
    fill(who, anyone, () => {
      box.checked = anyone;
      return [anyone ? `any ${chart}` : who.link];
    });
  });
}
