// Joins a room, and keeps a copy of what the hero perceives from the server's changes.

import { Connection } from "./connection.js";
import { listen } from "./controls.js";
import { draw } from "./draw.js";
import { Level } from "./level.js";
import { byId, showPanels } from "./panels.js";
import { icon } from "./sprites.js";

const ROOM = /^[a-z0-9-]{1,24}$/;
const ROOM_RULE = "A room's name is 1 to 24 letters from a to z, digits or hyphens.";

const form = byId("join");
const game = { level: null, rules: null, you: null, actors: new Map(), fading: [] };
const levels = new Map(); // with what has been explored of each
let connection, noticeTimer, lastSeen;
let heading = { dx: 0, dy: 0 };

const send = (message) => connection?.send(message);
const tidy = (room) => room.trim().toLowerCase().replace(/\s+/g, "-");

function join() {
  const [room, nick] = [tidy(form.room.value), form.nick.value];
  if (!ROOM.test(room)) return leave(ROOM_RULE);
  history.replaceState(null, "", `?room=${room}`); // a link to share, with nothing of this player
  // The key claims the same hero after a reload, or after the server restarts.
  const key = (sessionStorage[`key of ${nick}`] ??= crypto.getRandomValues(new Uint32Array(5)).join("-"));
  Object.assign(sessionStorage, { nick, playing: room });
  connection?.close();
  connection = new Connection(room, { nick, key }, { message, trouble, refused: leave });
  byId("problem").textContent = "";
}

function leave(why = "") {
  connection?.close();
  connection = game.level = lastSeen = null;
  levels.clear();
  sessionStorage.removeItem("playing");
  byId("problem").textContent = why;
  [form.hidden, byId("game").hidden] = [false, true];
}

function trouble(text) {
  if (form.hidden) notify(text);
  else byId("problem").textContent = text;
}

function notify(text, seconds) {
  clearTimeout(noticeTimer);
  byId("notice").textContent = text;
  if (seconds) noticeTimer = setTimeout(notify, 1000 * seconds, "");
}

function message(data) {
  if (data.level) return enter(data);
  apply(data);
  const hero = game.actors.get(game.you);
  if (!hero) return;
  explain(hero, lastSeen);
  lastSeen = { ...hero };
  showPanels(game, send);
}

function enter({ level, rules, you }) {
  if (!levels.has(level.title)) levels.set(level.title, new Level(level));
  // On the stairs she stops, so that a key that is still held does not take her straight back.
  const tookStairs = game.level && game.level.title !== level.title;
  if (!tookStairs && (game.level || heading.dx || heading.dy)) send({ type: "move", ...heading });
  Object.assign(game, { level: levels.get(level.title), rules, you, actors: new Map(), fading: [] });
  byId("title").textContent = level.title;
  document.activeElement.blur();
  [form.hidden, byId("game").hidden] = [true, false];
  notify("");
  if (lastSeen) lastSeen.slain_by = null; // to say it again
}

function apply({ added, changed, played, removed }) {
  const [now, { actors }] = [performance.now(), game];
  for (const [id, view] of Object.entries(added)) actors.set(id, { ...view, at: [view.x, view.y], playedAt: -1e6 });
  for (const [id, fields] of Object.entries(changed)) {
    if (fields.hp < actors.get(id).hp) actors.get(id).hurtAt = now;
    Object.assign(actors.get(id), fields);
  }
  for (const [id, animation] of Object.entries(played)) Object.assign(actors.get(id), { animation, playedAt: now });
  for (const id of removed) {
    game.fading.push({ ...actors.get(id), removedAt: now, ...(played[id] === "Death" && { hp: 0, hurtAt: now }) });
    actors.delete(id);
  }
  game.fading = game.fading.filter((actor) => now - actor.removedAt < 400);
}

function explain(hero, before) {
  if (hero.pulse < before?.pulse) {
    notify("Your hero had to start again at the entrance. What you carried lies where you stood.", 8);
  } else if (hero.slain_by && !before?.slain_by) {
    const rise = `You rise at the entrance in ${game.rules.rise} seconds.`;
    notify(`The ${hero.slain_by} has slain you. What you carried lies where you fell. ${rise}`, game.rules.rise);
  } else if (before && hero.bag.includes("crown") && !before.bag.includes("crown")) {
    notify("The ogre's crown is yours!", 5);
  }
}

form.onsubmit = (event) => {
  event.preventDefault();
  join();
};
byId("leave").onclick = () => leave();
byId("invite").onclick = async () => {
  // There is no clipboard on a plain http:// page, other than localhost.
  const copied = await navigator.clipboard?.writeText(location.href).then(() => true, () => false);
  notify(`${copied ? "Copied this link" : "Send this link"} for your friends: ${location.href}`, 8);
};
byId("strike").onclick = () => send({ type: "strike" });
byId("drink").onclick = () => send({ type: "drink" });
byId("bash").onclick = () => {
  send({ type: "bash" });
  byId("bash").disabled = true;
  setTimeout(() => (byId("bash").disabled = false), 1000 * game.rules.bash_cooldown);
};
listen((dx, dy) => send({ type: "move", ...(heading = { dx, dy }) }));
requestAnimationFrame(function frame(now) {
  requestAnimationFrame(frame);
  if (game.level) draw(byId("view"), game, now);
});

byId("cast").append(...["hero", "rat", "skeleton", "ogre", "crown"].map(icon));
form.nick.value = sessionStorage.nick ?? "";
form.room.value = new URLSearchParams(location.search).get("room") ?? "lobby";
if (!ROOM.test(tidy(form.room.value))) leave(`This link does not lead to a room. ${ROOM_RULE}`);
else if (sessionStorage.playing === form.room.value) join(); // after a reload
