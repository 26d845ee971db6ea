import { connect } from "/client.js";

const COLORS = { red: "#d9423f", blue: "#2b72d6" };
const $ = (id) => document.getElementById(id);
const canvas = document.querySelector("canvas");
const pen = canvas.getContext("2d");
let room = null;
let puffs = [];

// Each player sees their own team at the bottom, so blue's field is turned round.
const facing = () => (room?.me?.team === "blue" ? -1 : 1);
const turned = ({ x, y }) => ({ x: 50 + (x - 50) * facing(), y: 50 + (y - 50) * facing() });
const send = (...event) => room && room.status !== "closed" && room.send(...event);

async function play() {
  const left = room?.leave();
  room = null;
  $("menu").hidden = true;
  await left;
  $("status").textContent = "Finding a match…";
  sessionStorage.nick = $("nick").value;
  try {
    room = await connect(undefined, { options: { nick: $("nick").value } });
  } catch (error) {
    return offer(error.message);
  }
  room.on("update", show);
  room.on("status", show);
  room.on("played", (animation, at) => {
    puffs.push({ ...turned(at), size: animation === "Collapse" ? 16 : 6, born: performance.now() });
  });
  show();
}

function offer(result) {
  $("result").textContent = result;
  $("play").textContent = "Play again";
  $("menu").hidden = false;
  $("lobby").hidden = true;
}

function show() {
  const actors = [...(room?.actors.values() ?? [])];
  const referee = actors.find((actor) => actor.name === "referee");
  if (room?.status === "closed") return offer("You have left the match.");
  if (!referee || !room.me) return;
  const { state, seconds, winner, leaders } = referee;
  const players = actors.filter((actor) => actor.tags.includes("player")).length;
  const lines = {
    waiting: `${players} of 4 players · starts in ${seconds} s`,
    ready: `Get ready… ${seconds}`,
    fighting: `You are ${room.me.team} · ${seconds} s left`,
    over: winner ? `The ${winner} team found the flag` : "Time is up",
  };
  $("status").textContent = room.status === "connected" ? lines[state] : "Reconnecting…";
  $("lobby").hidden = state !== "waiting";
  if (state === "over") offer(!winner ? "A draw" : winner === room.me.team ? "You win!" : "You lose");
  $("heading").hidden = $("leaders").hidden = false;
  $("leaders").replaceChildren(...leaders.map(([nick, wins]) => {
    const [item, count] = [document.createElement("li"), document.createElement("span")];
    count.textContent = wins;
    item.append(nick, count); // A string is appended as text, so a name cannot be markup.
    return item;
  }));
}

$("menu").onsubmit = (event) => { event.preventDefault(); play(); };
$("lobby").onsubmit = (event) => { event.preventDefault(); send("start"); };
$("nick").value = sessionStorage.nick ?? "";
if ("nick" in sessionStorage) play(); // A reload returns to the match.

// Input

const held = new Set();
function steer() {
  const any = (...codes) => codes.some((code) => held.has(code));
  const dx = any("KeyD", "ArrowRight") - any("KeyA", "ArrowLeft");
  const dy = any("KeyS", "ArrowDown") - any("KeyW", "ArrowUp");
  send("Steer", { dx: dx * facing(), dy: dy * facing() });
}
onkeydown = onkeyup = (event) => {
  if (!/^(Key[WASD]|Arrow)/.test(event.code)) return;
  if (event.type === "keyup") held.delete(event.code);
  else if (event.target === $("nick")) return;
  else held.add(event.code), event.preventDefault();
  if (!event.repeat) steer();
};
onblur = () => { held.clear(); steer(); };

// A finger keeps the job that it began with, so one can walk while another throws.
const pointers = new Map();
function place({ clientX, clientY }) {
  const box = canvas.getBoundingClientRect();
  const scaled = (offset) => Math.min(Math.max((100 * offset) / box.width, 0), 100);
  return { x: scaled(clientX - box.left), y: scaled(clientY - box.top) };
}
const act = ({ job, at }) => room?.status === "connected" && send(job, turned(at));
canvas.onpointerdown = (event) => {
  const at = place(event);
  const pointer = { at, job: event.pointerType !== "mouse" && at.y > 50 ? "Walk" : "Throw" };
  canvas.setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, pointer);
  act(pointer);
};
canvas.onpointermove = (event) => {
  if (pointers.has(event.pointerId)) pointers.get(event.pointerId).at = place(event);
};
canvas.onlostpointercapture = (event) => pointers.delete(event.pointerId);
setInterval(() => pointers.forEach(act), 100);

// Drawing, on a field of 100 by 100

function disc(x, y, radius, fill, edge = fill) {
  Object.assign(pen, { fillStyle: fill, strokeStyle: edge, lineWidth: 0.5 });
  pen.beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
  pen.fill();
  pen.stroke();
}
function box(x, y, width, height, fill) {
  pen.fillStyle = fill;
  pen.fillRect(x, y, width, height);
}
function label(text, x, y, fill) {
  Object.assign(pen, { fillStyle: fill, font: "600 3.6px system-ui, sans-serif", textAlign: "center" });
  pen.fillText(text, x, y, 20);
}

// By tag, from the lowest layer to the highest.
const PAINTERS = {
  fort({ x, y, hp }, color) {
    if (!hp) return [-4, 0, 4].forEach((dx) => disc(x + dx, y + 2, 3 - Math.abs(dx) / 4, "#c4d3e6"));
    disc(x, y, 7, "#fff", color);
    for (let i = 0; i < 10; i++) {
      disc(x + 6.4 * Math.cos(i * Math.PI / 5), y + 6.4 * Math.sin(i * Math.PI / 5), 1.5, "#fff", color);
    }
    label(hp, x, y + 3.6, color);
  },
  flag({ x, y }) {
    box(x - 2, y - 9, 0.6, 9, "#16263d");
    box(x - 1.4, y - 9, 6, 4, "#f5a800");
  },
  kid({ id, x, y, nick, state }, color) {
    if (id === room.id) disc(x, y, 4.8, "#ffd257");
    disc(x, y, 3.5, color);
    disc(x, y + 0.4, 2.2, "#ffe0c2");
    for (const dx of [-0.8, 0.8]) disc(x + dx, y + 0.2, 0.1, "#16263d");
    if (state === "frozen") box(x - 4, y - 4, 8, 8, "#8fdcf7b0");
    label(nick, x, y - 5.6, "#16263d");
  },
  ball: ({ x, y }, color) => disc(x, y, 1.3, "#fff", color),
};

requestAnimationFrame(function draw(time) {
  requestAnimationFrame(draw);
  pen.setTransform(10, 0, 0, 10, 0, 0);
  box(0, 0, 100, 50, "#dfeaf7");
  box(0, 50, 100, 50, "#f2f7fd");
  const views = [...(room?.at(time).values() ?? [])];
  for (const [tag, paint] of Object.entries(PAINTERS)) {
    for (const view of views.filter(({ tags }) => tags.includes(tag))) {
      paint({ ...view, ...turned(view) }, COLORS[view.team]);
    }
  }
  puffs = puffs.filter(({ born }) => time - born < 400);
  for (const { x, y, size, born } of puffs) {
    const age = Math.max(time - born, 0) / 400;
    for (let i = 0; i < 7; i++) {
      const [dx, dy] = [Math.cos(i * 0.9), Math.sin(i * 0.9)];
      disc(x + dx * size * age, y + dy * size * age, (size / 5) * (1 - age), "#fff", "#8ba6c7");
    }
  }
});
