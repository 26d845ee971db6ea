// The map under the actors: its walls, doors and one layer, or its nodes and edges.
// A `view` puts the map's point (x, y) at (left + x * scale, top + y * scale) on the canvas.

const GROUND = { floor: "#10151e", wall: "#46516a", door: "#c9803a", line: "#5b6880", label: "#aab5c9" };
const FLOOR_RGB = [16, 21, 30];
const WALL_RGB = [70, 81, 106];
const LAYER_RGB = [128, 108, 44];
const COST_RGB = [58, 98, 70];

// A canvas with a pixel for each of a grid's blocks, which come column by column.
function paintBlocks({ shape: [width, height], side }, colorAt) {
  const canvas = Object.assign(element("canvas"), { width, height, side });
  const image = new ImageData(width, height);
  const pixels = new Uint32Array(image.data.buffer);
  for (let x = 0; x < width; x++) {
    for (let y = 0; y < height; y++) pixels[y * width + x] = colorAt(x * height + y);
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

const asPixel = (rgb) => new Uint32Array(Uint8Array.of(...rgb, 255).buffer)[0];

class Ground {
  constructor(part) {
    Object.assign(this, { key: part.key, size: part.size, names: part.shadings, layers: part.layers });
    const bits = part.walls && unpack(part.walls.bytes, Uint8Array);
    this.hasWalls = Boolean(bits);
    this.isWall = (cell) => bits && (bits[cell >> 3] << (cell & 7)) & 128;
    this.shown = this.names.length ? 0 : -1;
    this.closed = this.opened = [];
  }

  // What the server need not send again.
  get known() {
    return { ground: this.key, doors: this.doorsKey, shading: this.shading?.key, shown: String(this.shown) };
  }

  take({ doors, shading }) {
    if (doors) {
      this.doorsKey = doors.key;
      [this.closed, this.opened] = [doors.closed, doors.opened].map((cells) => unpack(cells, Uint32Array));
    }
    if (shading?.shown === this.shown && shading.key !== this.shading?.key) {
      const strongest = this.shown < this.layers ? LAYER_RGB : COST_RGB;
      const ramp = Array.from({ length: 256 }, (_, shade) =>
        FLOOR_RGB.map((floor, i) => Math.round(floor + ((strongest[i] - floor) * shade) / 255)));
      this.shading = { ...shading, ramp, shades: unpack(shading.bytes, Uint8Array) };
    }
  }

  show(index) {
    [this.shown, this.shading] = [index, null];
  }
}

class GridGround extends Ground {
  constructor(part) {
    super(part);
    const wall = asPixel(WALL_RGB);
    this.walls = part.walls && paintBlocks(part.walls, (block) => (this.isWall(block) ? wall : 0));
  }

  cellAt(x, y) {
    const [width, height] = this.size;
    return x >= 0 && x < width && y >= 0 && y < height ? Math.floor(x) * height + Math.floor(y) : null;
  }

  box(cell, { left, top, scale }) {
    return [left + Math.floor(cell / this.size[1]) * scale, top + (cell % this.size[1]) * scale, scale, scale];
  }

  outline(pen, cell, view) {
    pen.strokeRect(...this.box(cell, view));
  }

  shade(pen, cell, view) {
    const [left, top, side] = this.box(cell, view);
    drawTile(pen, left + side / 2, top + side / 2, side);
  }

  draw(pen, view) {
    const { left, top, scale } = view;
    const whole = [left, top, this.size[0] * scale, this.size[1] * scale];
    pen.fillStyle = GROUND.floor;
    pen.fillRect(...whole);
    const { shading } = this;
    if (shading && !shading.picture) {
      const pixels = shading.ramp.map(asPixel);
      shading.picture = paintBlocks(shading, (block) => pixels[shading.shades[block]]);
    }
    for (const picture of [shading?.picture, this.walls].filter(Boolean)) {
      // Without smoothing, a wall thinner than a pixel could vanish.
      pen.imageSmoothingEnabled = picture.side * scale * devicePixelRatio < 1;
      pen.imageSmoothingQuality = "medium";
      pen.drawImage(picture, 0, 0, ...this.size.map((cells) => cells / picture.side), ...whole);
    }
    pen.lineWidth = 1;
    pen.strokeStyle = GROUND.line;
    pen.strokeRect(...whole);
    pen.strokeStyle = GROUND.door;
    for (const [cells, color] of [[this.closed, GROUND.door], [this.opened, GROUND.floor]]) {
      pen.fillStyle = color;
      for (const cell of cells) {
        pen.fillRect(...this.box(cell, view));
        this.outline(pen, cell, view);
      }
    }
  }
}

class NetworkGround extends Ground {
  constructor(part) {
    super(part);
    [this.nodes, this.edges] = [unpack(part.nodes), unpack(part.edges, Uint32Array)];
    [this.directed, this.labels] = [part.directed, part.labels];
    this.sheets = {};
  }

  cellAt(x, y, scale) {
    let [best, least] = [null, Math.max(0.5, 8 / scale)];
    for (let node = 0; node < this.nodes.length / 2; node++) {
      const distance = Math.hypot(this.nodes[2 * node] - x, this.nodes[2 * node + 1] - y);
      if (distance < least) [best, least] = [node, distance];
    }
    return best;
  }

  point(node, { left, top, scale }) {
    return [left + this.nodes[2 * node] * scale, top + this.nodes[2 * node + 1] * scale];
  }

  outline(pen, node, view) {
    traceCircle(pen, ...this.point(node, view), view.scale / 2);
    pen.stroke();
  }

  shade(pen, node, view) {
    drawDot(pen, ...this.point(node, view), view.scale * 0.8);
  }

  draw(pen, view) {
    this.sheet(pen, "edges", [view], (own) => this.drawEdges(own, view));
    this.sheet(pen, "nodes", [view, this.doorsKey, this.shading?.key], (own) => this.drawNodes(own, view));
  }

  // Thousands of shapes are slow to draw, so they are kept as a picture until `inputs` change.
  sheet(pen, name, inputs, draw) {
    const { width, height } = pen.canvas;
    const canvas = (this.sheets[name] ??= element("canvas"));
    const key = JSON.stringify([inputs, width, height]);
    if (canvas.key !== key) {
      const own = Object.assign(canvas, { key, width, height }).getContext("2d");
      own.setTransform(pen.getTransform());
      own.font = pen.font;
      draw(own);
    }
    if (width && height) pen.drawImage(canvas, 0, 0, width / devicePixelRatio, height / devicePixelRatio);
  }

  drawEdges(pen, view) {
    const { edges } = this;
    const head = Math.max(4, Math.min(10, view.scale / 2));
    pen.strokeStyle = pen.fillStyle = GROUND.line;
    pen.globalAlpha = Math.max(0.2, Math.min(1, 50 / Math.sqrt(edges.length)));
    for (let i = 0; i < edges.length; i += 2) {
      const [from, to] = [this.point(edges[i], view), this.point(edges[i + 1], view)];
      pen.beginPath();
      pen.moveTo(...from);
      pen.lineTo(...to);
      pen.stroke();
      if (!this.directed) continue;
      const angle = Math.atan2(from[1] - to[1], from[0] - to[0]);
      const step = ([x, y], length, turn) => [x + length * Math.cos(angle + turn), y + length * Math.sin(angle + turn)];
      const tip = step(to, view.scale / 2, 0);
      pen.beginPath();
      for (const corner of [tip, step(tip, head, 0.4), step(tip, head, -0.4)]) pen.lineTo(...corner);
      pen.fill();
    }
  }

  drawNodes(pen, view) {
    const [closed, opened, { shading }] = [new Set(this.closed), new Set(this.opened), this];
    for (let node = 0; node < this.nodes.length / 2; node++) {
      if (closed.has(node)) pen.fillStyle = GROUND.door;
      else if (this.isWall(node) && !opened.has(node)) pen.fillStyle = GROUND.wall;
      else pen.fillStyle = shading ? `rgb(${shading.ramp[shading.shades[node]]})` : GROUND.floor;
      pen.strokeStyle = opened.has(node) ? GROUND.door : GROUND.line;
      traceCircle(pen, ...this.point(node, view), view.scale / 2);
      pen.fill();
      pen.stroke();
    }
    pen.fillStyle = GROUND.label;
    pen.textAlign = "center";
    this.labels.forEach((label, node) => {
      const [x, y] = this.point(node, view);
      pen.fillText(label, x, y + view.scale / 2 + 13);
    });
  }
}

// The bar above the map: the choice of layer, what the colors mean, and the cell under the pointer.
function showGroundBar(ground, pointed) {
  $("ground").hidden = !ground;
  if (!ground) return;
  $("layer").hidden = !ground.names.length;
  fill($("layer"), [ground.names, ground.shown], ([names, shown]) =>
    [...names.entries(), [-1, "No layer"]].map(([index, name]) => new Option(name, index, false, index === shown)));

  const swatch = (className, background, borderColor = "transparent") => {
    const made = element("i", className);
    Object.assign(made.style, { background, borderColor });
    return made;
  };
  const marks = [
    ground.hasWalls && ["wall", GROUND.wall],
    ground.closed.length && ["closed", GROUND.door],
    ground.opened.length && ["opened", GROUND.floor, GROUND.door],
  ].filter(Boolean);
  const { range, ramp } = ground.shading ?? {};
  fill($("marks"), [marks, range, ramp?.at(-1)], () => {
    const items = marks.map(([name, ...colors]) => element("li", "", swatch("", ...colors), name));
    if (!range) return items;
    const [low, high] = range.map((value) => String(Number(value.toPrecision(3))));
    const scale = swatch("ramp", `linear-gradient(to right, ${GROUND.floor}, rgb(${ramp.at(-1)}))`, GROUND.line);
    return [element("li", "", low, scale, high), ...items];
  });
  const title = pointed && [ground.nodes ? "node" : "cell", `${pointed.name} ${pointed.note}`.trim()];
  fill($("pointed"), pointed ? [title, ...pointed.values] : [], definitions);
}
