// The actors in space, over the world's map if it has one. Those without a position stand in rows at the bottom.

const MOST_NAMES = 12;
const MARKS = { sight: "#ffffff1c", path: "#ffe14d", trail: "#aab5c9", link: "#8d9ab1" };

class ActorMap {
  constructor(canvas, onPick) {
    this.canvas = canvas;
    this.reset();
    let dragged = 0;
    canvas.onpointerdown = () => (dragged = 0);
    canvas.onpointermove = (event) => {
      this.pointer = [event.offsetX, event.offsetY];
      if (!event.buttons) return;
      dragged += Math.abs(event.movementX) + Math.abs(event.movementY);
      this.pan = [this.pan[0] + event.movementX, this.pan[1] + event.movementY];
      this.redraw();
    };
    canvas.onpointerleave = () => (this.pointer = null);
    canvas.onclick = (event) => dragged < 5 && onPick(this.nearest(event.offsetX, event.offsetY));
    canvas.ondblclick = () => this.reset();
    canvas.onwheel = (event) => {
      event.preventDefault();
      const factor = Math.exp(-event.deltaY / 500);
      this.zoom *= factor;
      this.pan = [event.offsetX, event.offsetY].map((at, axis) => at - (at - this.pan[axis]) * factor);
      this.redraw();
    };
  }

  reset() {
    this.bounds = [Infinity, Infinity, -Infinity, -Infinity];
    this.zoom = 1;
    this.pan = [0, 0];
    this.points = [];
  }

  takeGround(news) {
    if (!news) this.ground = null;
    else if (news.ground && news.ground.key !== this.ground?.key) {
      this.ground = new (news.ground.nodes ? NetworkGround : GridGround)(news.ground);
    }
    this.ground?.take(news);
  }

  pointedCell() {
    if (!this.ground || !this.pointer) return null;
    const { left, top, scale } = this.view;
    return this.ground.cellAt((this.pointer[0] - left) / scale, (this.pointer[1] - top) / scale, scale);
  }

  // Its part of the request for a frame.
  wishes() {
    return { ...this.ground?.known, cell: this.pointedCell()?.toString() };
  }

  nearest(x, y) {
    let [best, least] = [-1, Math.max(24, this.ground ? this.view.scale / 2 : 0)];
    for (let i = 0; i < this.points.length / 2; i++) {
      const distance = Math.hypot(this.points[2 * i] - x, this.points[2 * i + 1] - y);
      if (distance < least) [best, least] = [i, distance];
    }
    return best;
  }

  // The bounds only grow, so that the picture holds still. Returns how many have no position.
  measure(crowd, wrap) {
    const bounds = (this.bounds = wrap ? [0, 0, wrap[0], wrap[1]] : this.bounds);
    let unplaced = 0;
    for (let i = 0; i < crowd.length; i += 3) {
      if (!Number.isFinite(crowd[i] + crowd[i + 1])) unplaced++;
      else if (!wrap) {
        for (const axis of [0, 1]) {
          bounds[axis] = Math.min(bounds[axis], crowd[i + axis]);
          bounds[axis + 2] = Math.max(bounds[axis + 2], crowd[i + axis]);
        }
      }
    }
    return unplaced;
  }

  place(crowd, wrap, width, height) {
    const [count, margin] = [crowd.length / 3, 22];
    const unplaced = this.measure(crowd, wrap);
    const [left, top, right, bottom] = this.bounds;
    const [wide, high] = [width - 2 * margin, height - 2 * margin];
    const onlyRows = unplaced === count && !this.ground;
    const share = onlyRows ? 0.9 : 0.2;
    const cell = Math.min(22, Math.sqrt((wide * high * share) / (unplaced || 1)));
    const columns = Math.max(1, Math.floor(wide / cell));
    const room = high - Math.ceil(unplaced / columns) * cell;
    const scale = Math.min(wide / (right - left || 1), room / (bottom - top || 1));
    const fold = (value, axis) => (wrap ? ((value % wrap[axis]) + wrap[axis]) % wrap[axis] : value);
    this.view = {
      left: (margin + wide / 2 - ((left + right) / 2) * scale) * this.zoom + this.pan[0],
      top: (margin + room / 2 - ((top + bottom) / 2) * scale) * this.zoom + this.pan[1],
      scale: scale * this.zoom,
    };
    this.points = new Float32Array(2 * count);
    for (let i = 0, seat = 0; i < count; i++) {
      let x = wide / 2 + (fold(crowd[3 * i], 0) - (left + right) / 2) * scale;
      let y = room / 2 + (fold(crowd[3 * i + 1], 1) - (top + bottom) / 2) * scale;
      if (!Number.isFinite(x + y)) {
        x = ((seat % columns) + 0.5) * cell;
        y = (onlyRows ? 0 : room) + (Math.floor(seat++ / columns) + 0.5) * cell;
      }
      this.points[2 * i] = (margin + x) * this.zoom + this.pan[0];
      this.points[2 * i + 1] = (margin + y) * this.zoom + this.pan[1];
    }
  }

  redraw() {
    if (this.latest) this.draw(this.latest);
  }

  // Where actors fill a grid, the commonest state is dimmed, as the background to the others.
  // It takes a clear majority to change that, or the picture would flicker.
  chooseBackground(states, members, count) {
    const sizes = members.map((indices) => indices.length);
    const most = Math.max(...sizes);
    if (!states.includes(this.background) || most > 0.6 * count) this.background = states[sizes.indexOf(most)];
    return this.background;
  }

  draw(scene) {
    const { crowd, states, radii, cover, wrap, roster, chosen, actor, trail } = (this.latest = scene);
    const { pen, width, height } = surface(this.canvas);
    this.place(crowd, this.ground?.size ?? wrap, width, height);
    const { ground, points, view } = this;
    ground?.draw(pen, view);
    if (actor?.spot) this.drawWhereabouts(pen, actor, trail, ground?.size ?? wrap);

    const count = crowd.length / 3;
    const usual = Math.max(1.2, Math.min(6, 0.2 * this.zoom * Math.sqrt((width * height) / count)));
    const onGround = (i) => ground && radii && Number.isFinite(crowd[3 * i]);
    const radiusOf = (i) => (onGround(i) ? Math.max(radii[i] * view.scale, usual / 2) : usual);
    // Actors that fill a grid are drawn as tiles, unless those would hide a layer.
    const tiled = cover >= 0.5 && ground?.shown === -1;
    if (!tiled) this.drawLinks(pen, scene);
    // Several kinds may have one color.
    const shown = [...new Set(states)];
    const [members, groups] = [shown.map(() => []), states.map((state) => shown.indexOf(state))];
    for (let i = 0; i < count; i++) members[groups[crowd[3 * i + 2]]].push(i);
    const background = tiled && cover >= 1 ? this.chooseBackground(shown, members, count) : null;
    members.forEach((indices, state) => {
      pen.fillStyle = colorOf(shown[state]);
      pen.globalAlpha = shown[state] === background ? 0.15 : 1;
      for (const i of indices) {
        if (tiled && onGround(i)) drawTile(pen, points[2 * i], points[2 * i + 1], view.scale);
        else drawDot(pen, points[2 * i], points[2 * i + 1], radiusOf(i));
      }
    });

    if (tiled) this.drawLinks(pen, scene);
    Object.assign(pen, { globalAlpha: 1, strokeStyle: "#fff", lineWidth: 1 });
    const linked = new Set(chosen >= 0 ? actor.links.map(({ id }) => id) : []);
    if (linked.size) roster.forEach(([id], i) => linked.has(id) && this.join(pen, chosen, i));
    this.drawNames(pen, roster, chosen, radiusOf, width);
    const pointed = this.pointedCell();
    if (pointed !== null) ground.outline(pen, pointed, view);
    if (chosen >= 0) {
      pen.lineWidth = 2;
      traceCircle(pen, points[2 * chosen], points[2 * chosen + 1], radiusOf(chosen) + 5);
      pen.stroke();
    } else if (actor?.spot) {
      drawCross(pen, ...this.onCanvas(actor.spot));
    }
  }

  // `links` holds pairs of indexes into the crowd. Many lines are drawn fainter than a few.
  drawLinks(pen, { links }) {
    Object.assign(pen, { strokeStyle: MARKS.link, lineWidth: 1, globalAlpha: Math.min(0.8, 14 / Math.sqrt(links.length)) });
    for (let i = 0; i < links.length; i += 2) this.join(pen, links[i], links[i + 1]);
  }

  join(pen, one, other) {
    pen.beginPath();
    for (const i of [one, other]) pen.lineTo(this.points[2 * i], this.points[2 * i + 1]);
    pen.stroke();
  }

  // Above its actor, or else below. One that would cover another is left out, but never the chosen one's.
  drawNames(pen, roster, chosen, radiusOf, width) {
    const named = [...roster.keys()].filter((i) => roster[i][1]).sort((a, b) => (b === chosen) - (a === chosen));
    Object.assign(pen, { fillStyle: "#dde4f0", textAlign: "center" });
    const drawn = [];
    for (const i of named.length <= MOST_NAMES ? named : []) {
      const name = roster[i][1].slice(0, 16);
      const [half, middle, away] = [pen.measureText(name).width / 2 + 2, this.points[2 * i], radiusOf(i) + 8];
      const x = middle < 0 || middle > width ? middle : Math.max(half, Math.min(middle, width - half));
      const isFree = (y) => drawn.every((other) => Math.abs(other.x - x) >= other.half + half || Math.abs(other.y - y) >= 12);
      const y = [-away, away + 8].map((offset) => this.points[2 * i + 1] + offset).find(isFree);
      if (y === undefined) continue;
      drawn.push({ x, y, half });
      pen.fillText(name, x, y);
    }
  }

  onCanvas([x, y]) {
    const { left, top, scale } = this.view;
    return [left + x * scale, top + y * scale];
  }

  // What the chosen actor can see, where it has been, and where it is going.
  drawWhereabouts(pen, { spot, sight, radius, path }, trail, size) {
    pen.fillStyle = MARKS.sight;
    for (const cell of sight ?? []) this.ground?.shade(pen, cell, this.view);
    if (radius) {
      traceCircle(pen, ...this.onCanvas(spot), radius * this.view.scale);
      if (!sight) pen.fill();
      Object.assign(pen, { strokeStyle: "#ffffff60", lineWidth: 1 });
      pen.stroke();
    }
    // A step over the edge of a torus is left out.
    const wraps = (a, b) => size && !this.ground?.nodes && [0, 1].some((axis) => Math.abs(a[axis] - b[axis]) > size[axis] / 2);
    for (const [points, strokeStyle, dashes] of [[trail, MARKS.trail, [2, 3]], [path ?? [], MARKS.path, []]]) {
      Object.assign(pen, { strokeStyle, lineWidth: 2, lineJoin: "round" });
      pen.setLineDash(dashes);
      pen.beginPath();
      points.forEach((point, i) => pen[i && wraps(point, points[i - 1]) ? "moveTo" : "lineTo"](...this.onCanvas(point)));
      pen.stroke();
    }
    if (path?.length) {
      traceCircle(pen, ...this.onCanvas(path.at(-1)), 3);
      pen.stroke();
    }
  }
}

function drawCross(pen, x, y) {
  pen.lineWidth = 2.5;
  pen.beginPath();
  for (const side of [-6, 6]) {
    pen.moveTo(x - 6, y - side);
    pen.lineTo(x + 6, y + side);
  }
  pen.stroke();
}

function drawDot(pen, x, y, radius) {
  // Too small to tell from a disc, and much quicker.
  if (radius < 2.5) return pen.fillRect(x - radius, y - radius, 2 * radius, 2 * radius);
  traceCircle(pen, x, y, radius);
  pen.fill();
}

// On whole pixels, so that no seams show between neighbors.
function drawTile(pen, x, y, side) {
  const snap = (at) => Math.round(at * devicePixelRatio + 0.01) / devicePixelRatio;
  const [left, top] = [snap(x - side / 2), snap(y - side / 2)];
  pen.fillRect(left, top, snap(x + side / 2) - left, snap(y + side / 2) - top);
}
