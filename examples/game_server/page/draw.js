// Draws the level around the hero. One unit is one cell.

import { sprite } from "./sprites.js";

const TURN = 2 * Math.PI;
const OTHERS = ["#d9659f", "#e08a3c", "#9b7be8", "#58b868"];
const FADE = 400; // ms
let looks = new Map(); // by id: what a view does not say, such as when it was hurt
let dying = [];
let lastFrame = 0;

export function noteAnimation(animation, view) {
  const now = performance.now();
  if (animation === "Death" && view.kind) dying.push({ ...view, hp: 0, at: [view.x, view.y], hurtAt: now, diedAt: now });
  else looks.set(view.id, { ...looks.get(view.id), animation, playedAt: now });
}

// `at` is where to draw it, between the cells of two updates.
function lookOf(view, at, now) {
  const { playedAt = -Infinity, animation, hurtAt, facing, hp, at: was = at } = looks.get(view.id) ?? {};
  const step = Math.sign(at[0] - was[0]);
  return { ...view, at, playedAt, animation, hurtAt: view.hp < hp ? now : hurtAt, facing: step || facing };
}

export function draw(canvas, room, level, rules, now) {
  const seconds = (now - lastFrame) / 1000;
  lastFrame = now;
  looks = new Map([...room.at(now)].map(([id, { x, y }]) => [id, lookOf(room.actors.get(id), [x, y], now)]));
  dying = dying.filter(({ diedAt }) => now - diedAt < FADE);
  const hero = looks.get(room.id);

  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((n) => Math.round(n * devicePixelRatio));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const pen = canvas.getContext("2d");
  const scale = Math.round(Math.max(Math.min(width, height) / 14, 30 * devicePixelRatio));
  pen.reset();
  pen.fillStyle = "#0a0810";
  pen.fillRect(0, 0, width, height);
  pen.translate(width / 2, height * (width < height ? 0.38 : 0.45)); // clear of the controls
  pen.scale(scale, scale);
  pen.translate(-hero.at[0], -hero.at[1]);

  const whole = [-0.5, -0.5, level.width, level.height];
  level.lightFrom(hero, rules.sight, 1 - Math.exp(-10 * seconds));
  pen.imageSmoothingEnabled = false;
  pen.drawImage(level.stonework, ...whole);
  const torch = pen.createRadialGradient(...hero.at, 0, ...hero.at, 5 + 0.15 * Math.sin(now / 130));
  torch.addColorStop(0, "#ffb04a40");
  torch.addColorStop(1, "#ffb04a00");
  pen.fillStyle = torch;
  pen.fillRect(...whole);
  pen.imageSmoothingEnabled = true;
  pen.drawImage(level.fog, ...whole);
  Object.assign(pen, { imageSmoothingEnabled: false, strokeStyle: "#0a0810", lineWidth: 0.1 });
  pen.strokeRect(...whole);

  const [loot, creatures] = [true, false].map((isLoot) => [...dying, ...looks.values()].filter(({ item }) => !!item === isLoot));
  const depth = (actor) => actor.at[1] + 0.1 * (actor === hero);
  for (const actor of [...loot, ...creatures.sort((a, b) => depth(a) - depth(b))]) {
    pen.save();
    pen.translate(...actor.at);
    if (actor.diedAt) pen.globalAlpha = Math.min(1, 1 - (now - actor.diedAt) / FADE);
    if (actor.item) drawLoot(pen, actor, loot.filter(({ x, y }) => x === actor.x && y === actor.y), now);
    else drawCreature(pen, actor, actor === hero, rules, now);
    pen.restore();
  }
}

// Those on one cell lie side by side, and each offer has a line of its own.
function drawLoot(pen, loot, pile, now) {
  const offers = pile.filter(({ price }) => price);
  const label = `${pile.length > 1 ? `${loot.item} ` : ""}for a ${loot.price}`;
  if (loot.price) write(pen, "#f2c45a", label, 0.76 + 0.36 * offers.indexOf(loot));
  pen.translate((pile.indexOf(loot) - (pile.length - 1) / 2) * Math.min(0.6, 1.4 / pile.length), 0);
  oval(pen, loot.owner || loot.is_prize ? "#f2c45a70" : "#00000050", 0, 0.32, 0.36, 0.13);
  pen.drawImage(sprite(loot.item), -0.4, -0.5 + 0.05 * Math.sin(now / 300 + loot.x), 0.8, 0.8);
}

function drawCreature(pen, actor, isYou, rules, now) {
  const { nick, kind, hp, state, animation } = actor;
  const age = Math.max(0, now - actor.playedAt) / 1000;
  const size = kind === "ogre" ? 1.7 : 1.05;
  const top = 0.4 - size;
  const color = isYou ? "#4f9dde" : OTHERS[parseInt(actor.name?.slice(-2), 16) % OTHERS.length];

  if (state === "fight.wind_up") oval(pen, "#e0484f50", 0, 0, 1.45, 1.45);
  if (animation === "Bash" && age < 0.35) arc(pen, "#f2c45a", 2.5 * (age / 0.35), 0, TURN);
  if (animation === "Drink" && age < 0.5) arc(pen, "#7fe08a", 1 - age, 0, TURN);
  if (animation === "Attack" && age < 0.22) arc(pen, nick ? "#f1ecdf" : "#ff7a70", 1.1, age * 28 - 2, age * 28);

  oval(pen, "#00000055", 0, 0.36, 0.36 * size, 0.13 * size);
  const stride = Math.min(1, 3 * Math.hypot(actor.x - actor.at[0], actor.y - actor.at[1]));
  pen.save();
  pen.scale(actor.facing ?? 1, 1);
  const picture = sprite(nick ? (hp ? "hero" : "grave") : kind, color, now - actor.hurtAt < 110 ? "#fff" : "");
  pen.drawImage(picture, -size / 2, top + 0.05 - 0.1 * stride * Math.abs(Math.sin(now / 60)), size, size);
  pen.restore();

  const full = rules.full_hp[kind ?? "hero"];
  if (hp > 0 && hp < full) {
    pen.fillStyle = "#17121f";
    pen.fillRect(-0.44, top - 0.14, 0.88, 0.16);
    pen.fillStyle = nick ? "#7fe08a" : "#e0484f";
    pen.fillRect(-0.4, top - 0.1, (0.8 * hp) / full, 0.08);
  }
  if (nick) write(pen, isYou ? "#fff" : "#d9d2ea", nick, top - 0.22);
  if (state === "fight.alert") write(pen, "#ff7a70", "!", top - 0.2, 30);
  if (state === "sleep") write(pen, "#b9bfd0", "z Z", top - 0.2 - 0.08 * Math.sin(now / 400));
  if (state !== "stunned") return;
  for (const n of [0, 1, 2]) {
    const angle = now / 200 + (n * TURN) / 3;
    oval(pen, "#ffe27a", 0.38 * Math.cos(angle), top - 0.32 + 0.1 * Math.sin(angle), 0.075, 0.075);
  }
}

function oval(pen, color, x, y, width, height) {
  pen.fillStyle = color;
  pen.beginPath();
  pen.ellipse(x, y, width, height, 0, 0, TURN);
  pen.fill();
}

function arc(pen, color, radius, from, to) {
  Object.assign(pen, { strokeStyle: color, lineWidth: 0.12, lineCap: "round" });
  pen.beginPath();
  pen.arc(0, 0, radius, from, to);
  pen.stroke();
}

function write(pen, color, text, y, size = 16) {
  pen.save();
  pen.scale(0.02, 0.02);
  Object.assign(pen, { font: `600 ${size}px system-ui, sans-serif`, textAlign: "center", lineJoin: "round" });
  Object.assign(pen, { fillStyle: color, strokeStyle: "#17121f", lineWidth: 4 });
  pen.strokeText(text, 0, y * 50, 160);
  pen.fillText(text, 0, y * 50, 160);
  pen.restore();
}
