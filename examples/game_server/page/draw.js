// Draws the room, in the game's own units. Each animation is a few strokes.

const MARGIN = 2;
const TURN = 2 * Math.PI;
const STRIDES_PER_SECOND = { Walk: 3, Run: 5, Dash: 8 };

export function draw(canvas, { rules, actors, fading }, now) {
  const pen = canvas.getContext("2d");
  const [width, height] = rules.arena;
  const scale = canvas.width / (width + 2 * MARGIN);
  pen.reset();
  pen.setTransform(scale, 0, 0, scale, MARGIN * scale, MARGIN * scale);
  pen.fillStyle = "#1b2331";
  for (let x = 0; x < width; x += 4) {
    for (let y = x % 8; y < height; y += 8) pen.fillRect(x, y, 4, 4);
  }
  const layer = (actor) => Boolean(actor.nick) + (actor.id === rules.you);
  for (const actor of [...fading, ...actors.values()].sort((a, b) => layer(a) - layer(b))) {
    if (actor.x === undefined) continue;
    // Updates come slower than frames, so the picture eases towards the latest.
    const [x, y] = actor.drawnAt ?? [actor.x, actor.y];
    actor.drawnAt = [x + 0.4 * (actor.x - x), y + 0.4 * (actor.y - y)];
    if (Math.hypot(actor.x - x, actor.y - y) > 0.02) actor.facing = Math.atan2(actor.y - y, actor.x - x);
    pen.save();
    pen.translate(...actor.drawnAt);
    if (actor.removedAt) pen.globalAlpha = Math.min(1, Math.max(0, 1 - (now - actor.removedAt) / 1000));
    drawActor(pen, actor, rules, now);
    pen.restore();
  }
}

function disc(pen, color, x, y, radius) {
  pen.fillStyle = color;
  pen.beginPath();
  pen.arc(x, y, radius, 0, TURN);
  pen.fill();
}

function write(pen, color, text, y) {
  pen.save();
  pen.scale(0.05, 0.05);
  Object.assign(pen, { fillStyle: color, font: "600 15px system-ui, sans-serif", textAlign: "center" });
  pen.fillText(text, 0, y / 0.05);
  pen.restore();
}

function drawActor(pen, actor, rules, now) {
  const { animation, nick, facing = 0 } = actor;
  const color = actor.id === rules.you ? "#5fd4a2" : nick ? "#6cb6ff" : "#ff6b72";
  const age = Math.max(0, now - actor.playedAt) / 1000;
  if (nick) write(pen, color, nick, -1.8);
  if (animation === "Death") {
    disc(pen, "#465067", 0, 0, 0.8);
    return write(pen, "#dde4f0", "✕", 0.25);
  }
  if (animation === "Alert") write(pen, "#f2e86d", "!", -1.7);
  pen.fillStyle = "#2a3447";
  pen.fillRect(-1, -1.5, 2, 0.25);
  pen.fillStyle = color;
  pen.fillRect(-1, -1.5, (2 * Math.max(0, actor.hp)) / (nick ? rules.hero_hp : rules.enemy_hp), 0.25);

  pen.rotate(facing);
  if (animation === "Attack") {
    const swept = Math.min(1, age / 0.25) * TURN;
    Object.assign(pen, { strokeStyle: `${color}aa`, lineWidth: 0.3, lineCap: "round" });
    pen.beginPath();
    pen.arc(0, 0, nick ? rules.reach - 0.5 : 1.3, swept - 2.5, swept);
    pen.stroke();
  }
  if (animation === "Dash") for (const back of [1, 2]) disc(pen, `${color}33`, -0.7 * back, 0, 0.7);
  const stride = 0.55 * Math.sin((now / 1000) * TURN * (STRIDES_PER_SECOND[animation] ?? 0));
  for (const side of [-1, 1]) disc(pen, `${color}99`, side * stride, side * 0.7, 0.3);
  disc(pen, now - actor.hurtAt < 120 ? "#fff" : color, 0, 0, 0.8);
  for (const side of [-1, 1]) disc(pen, "#0e1219", 0.4, side * 0.28, 0.14);
}
