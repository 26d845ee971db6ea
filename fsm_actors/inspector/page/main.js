// Asks for one frame after another, and keeps what the user has chosen in the address.

const FRAME_MS = 33;
const PAUSED_FRAME_MS = 100;
const MOST_UNDER_WAY = 4;
const TRAIL_SECONDS = 10;
const TITLE = document.title;
const headers = { "x-inspector-token": new URLSearchParams(location.search).get("token") };
const base = location.pathname.replace(/\/?$/, "/");
const page = Math.random().toString(36).slice(2);

let frame = null; // the latest that had a picture
let [world, worldKey, chosen] = [null, null, null];
let region = null; // whose states color the actors that have it
let roster = [];
let trail = new Map(); // where the chosen actor was, by tick
let trends = new Trends();
let [lastHit, lastCrash] = ["null", "null"];
let [underWay, spacing, cost, asks, latestAnswered] = [0, 0, 0, 0, 0];
let [timer, isUrgent, isWaiting] = [0, false, false];
const map = new ActorMap($("map"), (index) => choose(roster[index]?.[0] ?? null));
const timeline = new Timeline();
const panel = new ActorPanel();
const playground = new Playground();

async function request(path, wishes, options) {
  const query = new URLSearchParams(Object.entries(wishes).filter(([, value]) => value !== null && value !== undefined));
  const response = await fetch(`${base}${path}?${query}`, { headers, ...options });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

const explain = (error) => (error instanceof TypeError ? "Disconnected" : error.message);

async function post(name, details) {
  const body = JSON.stringify({ command: name, world, ...details });
  return (await request("command", {}, { method: "POST", body })).text();
}

async function command(name, details) {
  try {
    const outcome = await post(name, details);
    if (outcome) say(outcome);
    refreshSoon();
    return true;
  } catch (error) {
    say(explain(error), true);
    return false;
  }
}

// The address. Each choice of an actor is a step that the browser's back button undoes.

function address() {
  const at = timeline.playing ?? timeline.at;
  const parts = Object.entries({ world, key: worldKey, actor: chosen, at, region });
  return `#${new URLSearchParams(parts.filter(([, value]) => value !== null))}`;
}

function readAddress() {
  const parts = new URLSearchParams(location.hash.slice(1));
  if (parts.get("world") !== world) turnTo(parts.get("world"));
  [worldKey, chosen, region, trail] = [parts.get("key"), parts.get("actor"), parts.get("region"), new Map()];
  timeline.goTo(/^\d+$/.test(parts.get("at")) ? Number(parts.get("at")) : null);
}

function choose(id) {
  $("who").value = "";
  $("who").blur();
  if (id !== chosen) {
    [chosen, trail] = [id, new Map()];
    history.pushState(null, "", address());
  }
  refreshSoon();
}

function turnTo(name, actor = null, coloring = null) {
  [world, worldKey, chosen, region, trends] = [name, null, actor, coloring, new Trends()];
  [map.ground, timeline.span] = [null, null];
  map.reset();
  timeline.goTo(null);
}

// Showing a frame.

function showFigures() {
  const now = frame.statistics;
  const time = (seconds, digits) => (frame.past ? "–" : `${(seconds * 1000).toFixed(digits)} ms`);
  fill($("figures"), [
    ["tick", now.tick],
    ["actors", now.actors],
    ["tick time", time(now.tick_time, 1)],
    ["lag", time(now.lag, 0)],
    ["mailbox", now.mailbox_depth],
    ["dead letters", now.dead_letters],
    ["restarts", now.restarts],
  ], definitions);
}

function showCrowd() {
  const { kinds, states, actor, statistics } = frame;
  const crowd = unpack(frame.crowd);
  const counts = states.map(() => 0);
  for (let i = 2; i < crowd.length; i += 3) for (const state of kinds[crowd[i]]) counts[state]++;
  const colored = kinds.map((leaves) => leaves.find((state) => states[state][2] === region) ?? leaves[0]);
  const byTag = showGroups(crowd);
  map.takeGround(frame.map);
  showGroundBar(map.ground, frame.map?.pointed);
  const radii = frame.map && unpack(frame.radii);
  const scene = { crowd, states: byTag ?? colored, radii, cover: frame.cover, wrap: frame.wrap, actor, trail: followTrail() };
  map.draw({ ...scene, roster, links: unpack(frame.links, Uint32Array), chosen: roster.findIndex(([id]) => id === actor?.id) });
  showLegend(counts, byTag ? [] : colored);
  fillList($("ended"), frame.ended, ([chart, state, count]) => element("li", "", `${chart} ended in ${state}`, element("small", "", count)));
  const lines = [(actor?.sight || actor?.radius) && "sight", actor?.path?.length && "path", scene.trail.length > 1 && "trail"];
  fill($("lines"), lines.filter(Boolean), (names) => names.map((name) => element("li", "", element("i", name), name)));

  trends.add({ tick: statistics.tick, counts, isPast: frame.past, work: statistics.tick_time * 1000, lag: statistics.lag * 1000 });
  trends.drawCounts($("counts"));
  trends.drawTiming($("timing"));
}

function followTrail() {
  const { tick } = frame.statistics;
  const ticks = TRAIL_SECONDS * Math.max(1, frame.tick_rate);
  if (frame.actor?.spot && !frame.actor.ended) trail.set(tick, frame.actor.spot);
  for (const old of trail.keys()) if (Math.abs(old - tick) > ticks) trail.delete(old);
  return [...trail].filter(([at]) => at <= tick).sort(([a], [b]) => a - b).map(([, spot]) => spot);
}

// Every region's states are counted. Those that do not color the map are hollow, until clicked.
function showLegend(counts, colored) {
  const severalCharts = new Set(frame.states.map(([chart]) => chart)).size > 1;
  const shown = [...frame.states.entries()]
    .filter(([state]) => counts[state] || frame.states.length <= 8)
    .sort(([, [a]], [, [b]]) => a.localeCompare(b));
  fillList($("legend"), shown.map((item) => [...item, severalCharts]), ([state, [chart, name, own]]) => {
    const swatch = element("i");
    swatch.style.color = colorOf(state);
    const item = element("li", own && "region", swatch, severalCharts ? `${chart} ${name}` : name, element("small"));
    return Object.assign(item, own && { title: `Color the map by ${own}`, onclick: () => ([region, $("by-tag").checked] = [own, false]) });
  });
  shown.forEach(([state], i) => {
    const item = $("legend").children[i];
    item.lastChild.textContent = counts[state];
    item.classList.toggle("hollow", counts[state] > 0 && !colored.includes(state));
  });
}

// The groups of actors that have the same tags. If these color the map, it gives each kind's color.
function showGroups(crowd) {
  const { groups, group_of_kind: groupOf } = frame;
  const isOn = groups.length > 0 && $("by-tag").checked;
  $("tags").hidden = !groups.length;
  // A tag that names a color gets that color, and the other tags get those that are left.
  const left = [...PALETTE.keys()].filter((color) => !groups.includes(COLOR_NAMES[color]));
  const colors = groups.map((name) => (COLOR_NAMES.includes(name) ? COLOR_NAMES.indexOf(name) : left.shift()));
  const counts = groups.map(() => 0);
  for (let i = 2; i < crowd.length; i += 3) if (groupOf[crowd[i]] !== null) counts[groupOf[crowd[i]]]++;
  fill($("groups"), isOn ? [groups, counts] : [[]], ([names]) => names.map((name, i) => {
    const swatch = element("i");
    swatch.style.color = colorOf(colors[i]);
    return element("li", "", swatch, name, element("small", "", counts[i]));
  }));
  return isOn ? groupOf.map((group) => colors[group]) : null;
}

function showCrash({ crash, worlds, replay, play }) {
  $("crash").hidden = !crash || (timeline.at !== null && timeline.at < crash.tick);
  if (!crash) return;
  const title = `The ${replay ? "replay" : "world"} crashed in tick ${crash.tick}.`;
  $("crash-title").textContent = play?.started === false ? "The run could not start. Try other values." : title;
  fill($("traceback"), crash.traceback, (text) => [text]);
  $("leave").hidden = worlds.join() === "world" || !worlds.length;
}

// A pause or a crash turns to its actor, once.
function turnToNews({ crash }) {
  const { hit } = timeline;
  const [newHit, newCrash] = [JSON.stringify(hit ?? null), JSON.stringify(crash)];
  const isFirst = latestAnswered === 0 && chosen !== null; // A reload keeps its choice.
  if (crash?.actor && newCrash !== lastCrash && !isFirst) choose(crash.actor);
  else if (hit && newHit !== lastHit && !isFirst) choose(hit.actor);
  [lastHit, lastCrash] = [newHit, newCrash];
}

async function refresh() {
  const wishes = { world, key: worldKey, page, actor: chosen, roster: frame?.roster_key };
  const asked = { ...wishes, ...map.wishes(), ...panel.wishes(), ...timeline.wishes(), ...playground.wishes() };
  const [number, moves] = [++asks, timeline.moves];
  const fresh = await (await request("frame", asked)).json();
  const rosterFits = !fresh.statistics || fresh.roster || fresh.roster_key === frame.roster_key;
  if (asked.world !== world || moves !== timeline.moves || number < latestAnswered || !rosterFits) return;
  $("worlds").hidden = fresh.worlds.length < 2;
  fill($("worlds"), [fresh.worlds, fresh.world], ([names]) =>
    names.map((name) => new Option(name, name, false, name === fresh.world)));
  if (!fresh.key) {
    turnTo(null);
    throw new Error("No world is open.");
  }
  if (worldKey !== null && worldKey !== fresh.key) return turnTo(fresh.world, chosen, region); // It has opened anew.
  [world, worldKey, cost] = [fresh.world, fresh.key, fresh.cost];
  timeline.take(fresh);
  timeline.show(fresh);
  showCrash(fresh);
  $("refused").hidden = !fresh.edit;
  fill($("refusal"), fresh.edit, (text) => [text]);
  if (fresh.progress) {
    isUrgent ||= fresh.paused;
  } else {
    [frame, roster] = [fresh, fresh.roster ?? roster];
    playground.show(frame);
    panel.show(frame, asked);
    turnToNews(frame);
    timeline.showMoments(frame.actor);
    showFigures();
    showCrowd();
    if (location.hash !== address() && !$("scrub").matches(":active")) history.replaceState(null, "", address());
  }
  latestAnswered = number;
  const readOnly = fresh.commands.length || fresh.crash ? "" : "Read-only";
  $("status").textContent = [timeline.status, fresh.notice].filter(Boolean).join(" ") || readOnly;
}

// Asking.

function refreshSoon() {
  isUrgent = true;
  if (!underWay) pollAfter(0);
}

function pollAfter(milliseconds) {
  clearTimeout(timer);
  timer = setTimeout(poll, milliseconds);
}

// A busy world lets a request advance only between its ticks, so several are kept under way.
// The first for a world goes alone, since its answer holds the whole map.
function poll() {
  if (document.hidden && frame) return void waitWhileHidden();
  if (underWay < (frame && frame.world === world && timeline.at === null ? MOST_UNDER_WAY : 1)) {
    const began = performance.now();
    isUrgent = false;
    underWay++;
    refresh()
      .then(() => (spacing = (performance.now() - began) / MOST_UNDER_WAY))
      .catch((error) => {
        $("status").textContent = explain(error);
        [spacing, isUrgent] = [1000, false];
      })
      .finally(() => --underWay || (isUrgent && pollAfter(0)));
  }
  // Making frames, and going back, get a fifth of a running world's thread at most.
  const isStill = timeline.playing === null && (frame?.paused || (timeline.at !== null && !timeline.progress));
  const fair = frame?.paused && !isStill ? 0 : 5000 * cost;
  pollAfter(Math.max(isStill ? PAUSED_FRAME_MS : FRAME_MS, fair, spacing));
}

// A hidden tab's timers may run only once a minute, so the server does its waiting.
async function waitWhileHidden() {
  if (isWaiting) return;
  isWaiting = true;
  try {
    while (document.hidden) {
      const { hit, crash } = await (await request("wait", { world, key: worldKey, page })).json();
      if (document.hidden) document.title = `${crash ? "Crashed: " : hit ? "Paused: " : ""}${TITLE}`;
    }
  } catch {
    pollAfter(1000);
  }
  isWaiting = false;
}

document.onvisibilitychange = () => {
  document.title = TITLE;
  poll();
};
// Browsers do not freeze a tab that holds a lock.
navigator.locks?.request(page, () => new Promise(() => {}));

$("worlds").onchange = () => turnTo($("worlds").value);
$("leave").onclick = () => turnTo(null);
$("layer").onchange = () => map.ground?.show(Number($("layer").value));
onpopstate = readAddress;

// The keys work wherever the last click was, except while text is being typed. Space ticks a checkbox.
const isTyping = ({ target }) => target.matches("input:not([type=range], [type=checkbox])");
const isTaken = (event) => isTyping(event) || (event.key === " " && event.target.matches("[type=checkbox], #setup :is(button, select)"));
onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Escape") {
    $("edit").hidden = true;
    if (isTyping(event)) event.target.blur();
    else if ($("drawing").classList.contains("large")) panel.chart.enlarge(false);
    else if (!$("now").hidden) $("now").click();
  }
  const control = { " ": $("play"), ".": $("step"), ",": $("back") }[event.key];
  if (control && !isTaken(event)) {
    event.preventDefault();
    control.click();
  }
};
// Or Firefox would also click the button that has the focus.
onkeyup = (event) => {
  if (event.key === " " && !isTaken(event)) event.preventDefault();
};
readAddress();
