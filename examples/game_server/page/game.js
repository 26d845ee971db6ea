// Keeps a copy of the room from the server's changes, and sends the keys that are held.

import { draw } from "./draw.js";

const REFUSED = 1008;
const DIRECTIONS = {
  ArrowLeft: [-1, 0], KeyA: [-1, 0], ArrowRight: [1, 0], KeyD: [1, 0],
  ArrowUp: [0, -1], KeyW: [0, -1], ArrowDown: [0, 1], KeyS: [0, 1],
};

const query = new URLSearchParams(location.search);
const { elements } = document.querySelector("form");
const room = (elements.room.value = query.get("room") ?? "lobby");
const nick = (elements.nick.value = query.get("nick") ?? "Hero");
const status = document.getElementById("status");

const game = { rules: null, actors: new Map(), fading: [] };
const held = new Set();
let socket;

// It claims the same hero after a reload, or after the server restarts.
function key() {
  const random = () => [...crypto.getRandomValues(new Uint32Array(5))].join("-");
  return (sessionStorage[`key of ${nick}`] ??= random());
}

function connect() {
  const path = `/play/${encodeURIComponent(room)}?${new URLSearchParams({ nick, key: key() })}`;
  socket = new WebSocket(location.origin.replace("http", "ws") + path);
  socket.onmessage = ({ data }) => {
    const message = JSON.parse(data);
    if (!message.you) return apply(message);
    game.rules = message;
    game.actors.clear();
    status.textContent = "Arrows or WASD to move, space to strike";
    if (held.size) sendHeading();
  };
  socket.onclose = ({ code, reason }) => {
    status.textContent = code === REFUSED ? reason : "Reconnecting";
    if (code !== REFUSED) setTimeout(connect, 500 + 1000 * Math.random());
  };
}

function apply({ added, changed, played, removed }) {
  const now = performance.now();
  for (const [id, view] of Object.entries(added)) game.actors.set(id, { ...view, playedAt: -1e6 });
  for (const [id, fields] of Object.entries(changed)) {
    const actor = game.actors.get(id);
    if (fields.hp < actor.hp) actor.hurtAt = now;
    Object.assign(actor, fields);
  }
  for (const [id, animation] of Object.entries(played)) {
    Object.assign(game.actors.get(id), { animation, playedAt: now });
  }
  for (const id of removed) {
    game.fading.push({ ...game.actors.get(id), removedAt: now });
    game.actors.delete(id);
  }
  game.fading = game.fading.filter((actor) => now - actor.removedAt < 1000);
  listHeroes();
}

function listHeroes() {
  const heroes = [...game.actors.values()].filter((actor) => actor.nick);
  document.getElementById("heroes").replaceChildren(...heroes.map((hero) =>
    Object.assign(document.createElement("li"), {
      textContent: `${hero.nick}: ${hero.hp} hp, ${hero.animation}`,
      className: hero.id === game.rules.you ? "you" : "",
    })));
}

function send(message) {
  if (socket.readyState === WebSocket.OPEN) socket.send(JSON.stringify(message));
}

function sendHeading() {
  const along = (axis) => Math.sign([...held].reduce((sum, code) => sum + DIRECTIONS[code][axis], 0));
  send({ type: "move", dx: along(0), dy: along(1) });
}

onkeydown = (event) => {
  if (event.target !== document.body || !(event.code in DIRECTIONS || event.code === "Space")) return;
  event.preventDefault();
  if (event.repeat) return;
  if (event.code === "Space") return send({ type: "strike" });
  held.add(event.code);
  sendHeading();
};
onkeyup = (event) => held.delete(event.code) && sendHeading();
onblur = () => {
  if (!held.size) return;
  held.clear();
  sendHeading();
};

requestAnimationFrame(function frame(now) {
  if (game.rules) draw(document.querySelector("canvas"), game, now);
  requestAnimationFrame(frame);
});
connect();
