// The list of actors, and the chosen one: what it waits for, its data, and the forms that change it.

class ActorPanel {
  history = new HistoryList();
  chart = new ChartPanel();
  drafts = new Map(); // the fields that were typed for each event
  blank = "";

  constructor() {
    $("close").onclick = () => choose(null);
    $("who").oninput = refreshSoon;
    $("find").onsubmit = (event) => {
      event.preventDefault();
      this.wanted = $("who").value.trim();
      refreshSoon();
    };
    $("event").oninput = () => this.offerFields();
    $("fields").oninput = () => this.drafts.set($("event").value, $("fields").value);
    $("send").onsubmit = (event) => {
      event.preventDefault();
      let fields;
      try {
        fields = JSON.parse($("fields").value || "{}");
      } catch {
        return say('The fields must be JSON, such as {"amount": 3}.', true);
      }
      command("send", { actor: chosen, event: $("event").value, fields });
    };
    $("edit").onsubmit = async (event) => {
      event.preventDefault();
      const done = await command("set", { actor: chosen, field: $("editing").textContent, text: $("value").value });
      if (done) $("edit").hidden = true;
    };
  }

  // Its part of the request for a frame.
  wishes() {
    const find = $("who").value.trim();
    return { chart: this.chart.chart?.key, find: find || !this.actor ? find : null };
  }

  // Never in place of what was typed, unless that is kept for the event that it was typed for.
  offerFields() {
    const [name, { events }, typed] = [$("event").value, this.chart.chart, $("fields").value];
    if (!Object.hasOwn(events, name)) return;
    const isKept = [...this.drafts].some(([other, text]) => text === typed && other !== name && Object.hasOwn(events, other));
    if (typed && typed !== this.blank && !isKept) return void this.drafts.set(name, typed);
    this.blank = Object.keys(events[name]).length ? JSON.stringify(events[name]) : "";
    $("fields").value = this.drafts.get(name) ?? this.blank;
  }

  show(frame, asked) {
    if (frame.chart) this.chart.take(frame.chart);
    if (frame.found && asked.find === this.wanted) this.pickFound(frame.found);
    const { actor } = frame;
    if (actor?.id !== this.actor?.id) $("edit").hidden = true;
    this.actor = actor;
    $("lists").hidden = !frame.found;
    $("actor").hidden = !actor || Boolean(frame.found);
    $("plan").hidden = !actor;
    showPauses(frame);
    if (frame.found) this.showLists(frame);
    if (actor && actor.chart_key === this.chart.chart?.key) this.showActor(frame);
  }

  pickFound({ running, stopped, exact }) {
    const [wanted, all] = [this.wanted, [...running, ...stopped]];
    this.wanted = undefined;
    if (!all.length) say(`No actor is known as ${wanted}, running or lately stopped.`, true);
    else if (wanted) choose(exact ?? all[0].id);
  }

  showLists({ found, actor, statistics }) {
    const missing = `The chosen actor is not there at tick ${statistics.tick}.`;
    const hint = actor ? "" : chosen ? missing : "Click an actor to see why it does what it does.";
    $("nobody").textContent = `${hint} ${found.is_cut ? "Type to find those not listed." : ""}`.trim();
    for (const kind of ["running", "stopped"]) {
      fillList($(kind), found[kind], ({ id, name, state, tick }) => {
        const about = element("small", "", tick === undefined ? state : `${state}, tick ${tick}`);
        return element("li", "", button("", `Show ${name}`, () => choose(id), name, about));
      });
    }
  }

  showActor(frame) {
    const { actor } = frame;
    const can = (name) => frame.commands.includes(name) && !actor.ended && !frame.past;
    const facts = [!actor.name.startsWith(`${actor.chart} `) && actor.chart, ...actor.tags, actor.animation && `playing ${actor.animation}`];
    const ended = { crashed: "crashed", moved: "moved", closed: "" }[actor.ended] ?? (actor.ended && "stopped");
    Object.assign($("title"), { textContent: actor.name, title: `id ${actor.id}` });
    $("state").textContent = actor.state;
    $("about").textContent = [...new Set([ended, ...facts])].filter(Boolean).join(" · ");
    $("about").title = $("state").title = `${actor.state} · ${$("about").textContent}`;
    this.history.show(actor);
    this.chart.show(frame, this.history.lit?.causes ?? []);
    this.showWaiting(actor.waiting);
    this.showLinks(actor);
    this.showData(actor.data, can("set"));
    $("send").hidden = !can("send");
    fill($("events"), Object.keys(this.chart.chart.events), (names) => names.map((name) => new Option(name)));
  }

  showWaiting(lines) {
    $("waits").hidden = !lines.length;
    fillList($("waiting"), lines.map(({ left, ...line }) => line), ({ kind, text, sender }) => {
      const what = element("span", "", text, ...(sender ? [" from ", actorLink(sender)] : []));
      return element("li", "", element("small", "", kind), what, element("span", "left"));
    });
    lines.forEach(({ left }, i) => ($("waiting").children[i].lastChild.textContent = left));
  }

  showLinks({ links, link_count: count }) {
    $("linked").hidden = !count;
    $("link-count").textContent = count > links.length ? `${links.length} of ${count}` : count;
    fillList($("links"), links, (link) =>
      element("li", "", element("small", "", link.kind), element("span", "", actorLink(link)), element("span", "", link.state)));
  }

  showData(fields, canSet) {
    $("editable").hidden = !canSet || !fields.length;
    if (!canSet) $("edit").hidden = true;
    fill($("data"), fields.map(({ name }) => [name, ""]), definitions);
    fields.forEach(({ name, text, exact, actor }, i) => {
      const value = $("data").children[i].lastChild;
      const isEditable = canSet && exact !== undefined;
      const edit = () => {
        [$("editing").textContent, $("value").value, $("edit").hidden] = [name, exact, false];
        $("value").select();
      };
      value.classList.toggle("editable", isEditable);
      value.parentNode.onclick = isEditable ? edit : null;
      fill(value, [text, actor], () => [actor ? actorLink(actor) : text]);
    });
  }
}
