// Asks for one frame after another, and wires up the controls.

const SPEEDS = [0.1, 0.25, 0.5, 1, 2, 4, 10];
const FRAME_MS = 33;
const PAUSED_FRAME_MS = 100;
const MOST_UNDER_WAY = 4;
const headers = { "x-inspector-token": new URLSearchParams(location.search).get("token") };
const base = location.pathname.replace(/\/?$/, "/");

let frame = null;
let world = null;
let roster = [];
let chosen = null;
let lastHit = "null";
let trends = new Trends();
let [underWay, spacing, asks, latestAnswered] = [0, 0, 0, 0];
let scrubbing = false;
const map = new ActorMap($("map"), (index) => (chosen = roster[index]?.[0] ?? null));
const panel = new ActorPanel(command);

function complain(text) {
  $("problem").textContent = text;
  $("problem").hidden = false;
  clearTimeout(complain.timer);
  complain.timer = setTimeout(() => ($("problem").hidden = true), 6000);
}

async function request(path, options) {
  const response = await fetch(base + path, { headers, ...options });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

function command(name, details) {
  const body = JSON.stringify({ command: name, world, ...details });
  request("command", { method: "POST", body }).catch((error) => complain(error.message));
}

function showControls() {
  const can = (name) => frame.commands.includes(name);
  $("play").textContent = frame.paused ? "Resume" : "Pause";
  $("play").disabled = $("step").disabled = $("speed").disabled = !can("pause");
  const speeds = [...new Set([...SPEEDS, frame.speed])].sort((a, b) => a - b);
  fill($("speed"), [speeds, frame.speed], () =>
    speeds.map((speed) => new Option(`${speed}×`, speed, false, speed === frame.speed)));
  $("timeline").hidden = !can("jump");
  if (frame.span && !scrubbing) {
    [$("scrub").min, $("scrub").max] = frame.span;
    $("scrub").value = frame.statistics.tick;
  }
  const hit = frame.paused ? frame.hit : null;
  if (hit && JSON.stringify(hit) !== lastHit) chosen = hit.actor;
  lastHit = JSON.stringify(hit);
  const reason = hit && `Actor ${hit.actor} entered ${hit.state} in tick ${hit.tick}.`;
  $("status").textContent = frame.notice || reason || (frame.commands.length ? "" : "Read-only");
}

function showFigures() {
  const now = frame.statistics;
  fill($("figures"), [
    ["tick", now.tick],
    ["actors", now.actors],
    ["tick time", `${(now.tick_time * 1000).toFixed(1)} ms`],
    ["lag", `${(now.lag * 1000).toFixed(0)} ms`],
    ["mailbox", now.mailbox_depth],
    ["dead letters", now.dead_letters],
    ["restarts", now.restarts],
  ], definitions);
}

function showCrowd() {
  const crowd = unpack(frame.crowd);
  const states = frame.states.map((state) => JSON.stringify(state));
  const totals = states.map(() => 0);
  for (let i = 2; i < crowd.length; i += 3) totals[crowd[i]]++;
  const counts = new Map(states.map((state, i) => [state, totals[i]]));
  map.takeGround(frame.map);
  showGroundBar(map.ground, frame.map?.pointed);
  const radii = frame.map && unpack(frame.radii);
  map.draw({ crowd, states, radii, cover: frame.cover, wrap: frame.wrap, chosen: roster.findIndex(([id]) => id === chosen) });

  const severalCharts = new Set([...colors.keys()].map((key) => JSON.parse(key)[0])).size > 1;
  fill($("legend"), [...colors].map(([key, color]) => [key, color, counts.get(key) ?? 0]), (rows) =>
    rows.map(([key, color, count]) => {
      const swatch = element("i");
      swatch.style.background = color;
      const name = JSON.parse(key).slice(severalCharts ? 0 : 1).join(" ");
      return element("li", "", swatch, name, element("small", "", count));
    }));

  const { tick, tick_time, lag } = frame.statistics;
  trends.add({ tick, counts, total: crowd.length / 3, work: tick_time * 1000, lag: lag * 1000 });
  trends.drawCounts($("counts"));
  trends.drawTiming($("timing"));
}

async function refresh() {
  const asked = { world, actor: chosen, roster: frame?.roster_key, ...map.wishes() };
  const query = new URLSearchParams(Object.entries(asked).filter(([, value]) => value));
  const number = ++asks;
  const fresh = await (await request(`frame?${query}`)).json();
  const rosterFits = !fresh.statistics || fresh.roster || fresh.roster_key === frame.roster_key;
  if (asked.world !== world || number < latestAnswered || !rosterFits) return;
  latestAnswered = number;
  $("worlds").hidden = fresh.worlds.length < 2;
  fill($("worlds"), [fresh.worlds, fresh.world], ([names]) =>
    names.map((name) => new Option(name, name, false, name === fresh.world)));
  if (!fresh.statistics) {
    turnTo(null);
    throw new Error("No world is open.");
  }
  [frame, world, roster] = [fresh, fresh.world, fresh.roster ?? roster];
  showControls();
  showFigures();
  showCrowd();
  panel.show(frame);
}

function turnTo(name) {
  [world, chosen, trends] = [name, null, new Trends()];
  colors.clear();
  map.ground = null;
  map.reset();
}

// A busy world lets a request advance only between its ticks, so several are kept under way.
// The first for a world goes alone, since its answer holds the whole map.
function poll() {
  if (underWay < (frame && frame.world === world ? MOST_UNDER_WAY : 1)) {
    const began = performance.now();
    underWay++;
    refresh()
      .then(() => (spacing = (performance.now() - began) / MOST_UNDER_WAY))
      .catch((error) => {
        $("status").textContent = error instanceof TypeError ? "Disconnected" : error.message;
        spacing = 1000;
      })
      .finally(() => underWay--);
  }
  // Making frames gets a fifth of the world's thread at most.
  const fair = 5000 * (frame?.cost ?? 0);
  setTimeout(poll, Math.max(frame?.paused ? PAUSED_FRAME_MS : FRAME_MS, fair, spacing));
}

$("play").onclick = () => command(frame.paused ? "resume" : "pause");
$("step").onclick = () => command("step");
$("speed").onchange = () => command("speed", { speed: Number($("speed").value) });
$("worlds").onchange = () => turnTo($("worlds").value);
$("layer").onchange = () => map.ground?.show(Number($("layer").value));
$("scrub").oninput = () => (scrubbing = true);
$("scrub").onchange = () => {
  scrubbing = false;
  command("jump", { tick: Number($("scrub").value) });
};
$("timeline").onsubmit = (event) => {
  event.preventDefault();
  command("jump", { tick: Number($("goal").value) });
};
$("find").onsubmit = (event) => {
  event.preventDefault();
  const found = roster.find((entry) => entry.includes($("who").value.trim()));
  if (found) chosen = found[0];
  else complain(`No running actor is known as ${$("who").value}.`);
};
onkeydown = (event) => {
  const button = { " ": $("play"), ".": $("step") }[event.key];
  if (button && event.target === document.body) {
    event.preventDefault();
    button.click();
  }
};
poll();
