// What the chosen actor did, and why. The causes of one entry are lit in its chart.

class HistoryList {
  // The keys of entries differ between a world and its forks.
  static nameOf = (entry) => `${entry.tick} ${entry.what}`;

  show(actor) {
    if (timeline.at === null || timeline.playing !== null) this.picked = null;
    if (actor.id !== this.actor?.id) {
      this.picked = this.pointed = null;
      $("history").scrollTop = 0;
    }
    const history = actor.history.filter(({ kind }) => !$("brief").checked || kind !== "stay");
    this.actor = { id: actor.id, history };
    $("since").textContent = `since tick ${actor.since}`;
    fillList($("history"), history.map(({ key, coming, ...entry }) => entry), (entry) => this.item(entry));
    const { lit } = this;
    history.forEach((entry, i) => {
      const { classList } = $("history").children[i];
      classList.toggle("coming", Boolean(entry.coming));
      classList.toggle("lit", entry === lit);
    });
    this.follow();
  }

  // Unless the user points at one or has picked one, the latest that is more than routine.
  get lit() {
    const { history } = this.actor;
    const named = (name) => history.find((entry) => HistoryList.nameOf(entry) === name);
    const done = history.filter((entry) => !entry.coming);
    return named(this.pointed) ?? named(this.picked) ?? done.find(({ kind }) => !["stay", "stopped", "set"].includes(kind));
  }

  // Keeps the border between the past and what is to come in sight, when that moves.
  follow() {
    const list = $("history");
    const next = [...list.querySelectorAll(".coming")].at(-1);
    if (next !== this.next && next) scrollWithin(list, next);
    this.next = next;
  }

  item(entry) {
    const { tick, time, kind, what, count, heard, changes, causes, traceback } = entry;
    const name = HistoryList.nameOf(entry);
    const goBack = () => {
      this.picked = name;
      timeline.goBefore(tick);
    };
    const effects = [count > 1 ? ` (${count} times)` : "", ...changes.flatMap((text) => [" ", element("span", "change", text)])];
    if (time) effects.push(" ", element("small", "", time));
    const event = heard ? [heardLine(heard)] : [];
    // A row that stays, or an end, needs no line for its cause.
    const lines = ["stay", "stopped", "set"].includes(kind)
      ? [causeLine(causes[0], kind === "stay" ? [] : [element("b", "", what), " "], effects), ...event]
      : [element("div", "", element("b", "", what), ...effects), ...event, ...causes.map((cause) => causeLine(cause))];
    if (traceback) lines.push(element("pre", "", traceback));
    const when = button("tick", `Go to tick ${Math.max(0, tick - 1)}, just before this`, goBack, tick);
    const item = element("li", kind, when, element("div", "", ...lines));
    item.onclick = () => getSelection().isCollapsed && goBack();
    item.onpointermove = () => (this.pointed = name);
    item.onpointerleave = () => (this.pointed = null);
    return item;
  }
}

function heardLine({ event, via, sender }) {
  const from = sender ? [" from ", actorLink(sender)] : [];
  return element("div", "heard", "on ", element("code", "", event), ...from, via && ` ${via}`);
}

function causeLine({ text, note, place, actor }, before = [], after = []) {
  const words = [...before, element("span", "rule", text), " ", actor ? actorLink(actor) : element("span", "note", note ?? ""), ...after];
  return element("div", "cause", element("span", "", ...words), element("span", "place", place ?? ""));
}

// Unlike scrollIntoView, it leaves the rest of the page where it is.
function scrollWithin(list, child) {
  const [outer, inner] = [list.getBoundingClientRect(), child.getBoundingClientRect()];
  if (inner.top < outer.top || inner.bottom > outer.bottom) list.scrollTop += inner.top - outer.top - outer.height / 3;
}
