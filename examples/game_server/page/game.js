// Joins a room, and shows it. `/client.js` keeps the connection, and the views up to date.

import { connect } from "/client.js";
import { listen } from "./controls.js";
import { draw, noteAnimation } from "./draw.js";
import { Level } from "./level.js";
import { byId, showPanels } from "./panels.js";
import { icon } from "./sprites.js";

const ROOM = /^[a-z0-9-]{1,24}$/;
const ROOM_RULE = "A room's name is 1 to 24 letters from a to z, digits or hyphens.";

const form = byId("join");
export let room;
let levels, rules, noticeTimer, newsShown;
let heading = { dx: 0, dy: 0 };

const tidy = (name) => name.trim().toLowerCase().replace(/\s+/g, "-");
const level = () => levels[room.name.split("/")[1]];

async function join() {
  const [name, typed] = [tidy(form.room.value), form.nick.value];
  const nick = typed.normalize().trim();
  if (!ROOM.test(name)) return leave(ROOM_RULE);
  history.replaceState(null, "", `?room=${name}`); // a link to share, with nothing of this player
  // The key claims the same hero after a reload, or after the server restarts.
  const token = (sessionStorage[`key of ${nick}`] ??=
    sessionStorage[`key of ${typed}`] ?? crypto.getRandomValues(new Uint32Array(5)).join("-"));
  const options = { nick, had_hero: sessionStorage.playing === name };
  [byId("problem").textContent, byId("enter").disabled] = ["", true];
  try {
    const joined = await connect(undefined, { room: `${name}/cellar`, token, options });
    Object.assign(sessionStorage, { nick, playing: name });
    const guide = await askForGuide(joined);
    levels = Object.fromEntries(Object.entries(guide.levels).map(([id, plan]) => [id, new Level(plan)]));
    [room, rules, newsShown] = [joined, guide.rules, 0];
    play();
  } catch (error) {
    showForm(error.message);
  }
  byId("enter").disabled = false;
}

// An answer is lost if the server restarts at that moment.
function askForGuide(joined) {
  return joined.ask("guide").catch(() => joined.ask("guide"));
}

function play() {
  const joined = room;
  let wasCut = false;
  room.on("update", refresh);
  room.on("played", noteAnimation);
  room.on("status", (status, reason) => {
    if (room !== joined) return; // The player has left.
    if (status === "closed") {
      room = null;
      return reason.startsWith("Your actor") ? join() : leave(reason);
    }
    // A cut has halted the hero. So have the stairs, but a held key must not take her straight back.
    if (status === "connected" && wasCut) room.send("Move", heading);
    if (wasCut || status === "reconnecting") notify(reason && `${reason} Reconnecting…`);
    wasCut = status === "reconnecting";
    refresh();
  });
  room.send("Move", heading);
  document.activeElement.blur();
  [form.hidden, byId("game").hidden] = [true, false];
  notify("");
  refresh();
}

function refresh() {
  if (!room?.me) return;
  byId("title").textContent = level().title;
  showPanels(room, rules);
  const { news } = room.me;
  const latest = news.at(-1)?.[0];
  if (!(latest > newsShown) || document.hidden || room.status !== "connected") return;
  newsShown = latest;
  notify(news.map(([, text]) => text).join("\n"), 6, () => room?.send("Read", { number: latest }));
}

function notify(text, seconds, afterwards) {
  clearTimeout(noticeTimer);
  byId("notice").textContent = text;
  if (!seconds) return void (newsShown = 0); // Unread news comes up again.
  noticeTimer = setTimeout(() => {
    byId("notice").textContent = "";
    afterwards?.();
  }, 1000 * seconds);
}

function leave(why = "") {
  const left = room;
  room = null;
  left?.leave();
  sessionStorage.removeItem("playing");
  showForm(why);
}

function showForm(problem) {
  byId("problem").textContent = problem;
  [form.hidden, byId("game").hidden] = [false, true];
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
for (const action of ["strike", "drink", "bash", "again"]) byId(action).onclick = () => room?.send(action);
document.onvisibilitychange = refresh;
listen((dx, dy) => {
  heading = { dx, dy };
  if (Math.min(innerWidth, innerHeight) < 500) byId("help").open = false; // It would hide the way.
  room?.send("Move", heading);
});
requestAnimationFrame(function frame(now) {
  requestAnimationFrame(frame);
  if (room?.me) draw(byId("view"), room, level(), rules, now);
});

byId("cast").append(...["hero", "rat", "skeleton", "ogre", "crown"].map(icon));
byId("ending").firstElementChild.prepend(icon("crown"));
form.nick.value = sessionStorage.nick ?? "";
form.room.value = new URLSearchParams(location.search).get("room") ?? "lobby";
if (!ROOM.test(tidy(form.room.value))) leave(`This link does not lead to a room. ${ROOM_RULE}`);
else if (sessionStorage.playing === form.room.value) join(); // after a reload
