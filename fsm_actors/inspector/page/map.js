// The actors in space. Those without a position stand in rows at the bottom.

class ActorMap {
  constructor(canvas, onPick) {
    this.canvas = canvas;
    this.reset();
    let dragged = 0;
    canvas.onpointerdown = () => (dragged = 0);
    canvas.onpointermove = (event) => {
      if (!event.buttons) return;
      dragged += Math.abs(event.movementX) + Math.abs(event.movementY);
      this.pan = [this.pan[0] + event.movementX, this.pan[1] + event.movementY];
      this.redraw();
    };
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

  nearest(x, y) {
    let [best, least] = [-1, 24];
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
    const share = unplaced === count ? 0.9 : 0.2;
    const cell = Math.min(22, Math.sqrt((wide * high * share) / (unplaced || 1)));
    const columns = Math.max(1, Math.floor(wide / cell));
    const room = high - Math.ceil(unplaced / columns) * cell;
    const scale = Math.min(wide / (right - left || 1), room / (bottom - top || 1));
    const fold = (value, axis) => (wrap ? ((value % wrap[axis]) + wrap[axis]) % wrap[axis] : value);
    this.points = new Float32Array(2 * count);
    for (let i = 0, seat = 0; i < count; i++) {
      let x = wide / 2 + (fold(crowd[3 * i], 0) - (left + right) / 2) * scale;
      let y = room / 2 + (fold(crowd[3 * i + 1], 1) - (top + bottom) / 2) * scale;
      if (!Number.isFinite(x + y)) {
        x = ((seat % columns) + 0.5) * cell;
        y = (unplaced === count ? 0 : room) + (Math.floor(seat++ / columns) + 0.5) * cell;
      }
      this.points[2 * i] = (margin + x) * this.zoom + this.pan[0];
      this.points[2 * i + 1] = (margin + y) * this.zoom + this.pan[1];
    }
  }

  redraw() {
    if (this.latest) this.draw(...this.latest);
  }

  draw(crowd, states, wrap, chosen) {
    this.latest = [crowd, states, wrap, chosen];
    const { pen, width, height } = surface(this.canvas);
    this.place(crowd, wrap, width, height);
    const [count, points] = [crowd.length / 3, this.points];
    const radius = Math.max(1.2, Math.min(6, 0.2 * this.zoom * Math.sqrt((width * height) / count)));
    const members = states.map(() => []);
    for (let i = 0; i < count; i++) members[crowd[3 * i + 2]].push(i);
    members.forEach((indices, state) => {
      pen.fillStyle = colorOf(states[state]);
      for (const i of indices) {
        const [x, y] = [points[2 * i], points[2 * i + 1]];
        // Too small to tell from a disc, and much quicker.
        if (radius < 2.5) pen.fillRect(x - radius, y - radius, 2 * radius, 2 * radius);
        else {
          pen.beginPath();
          pen.arc(x, y, radius, 0, 2 * Math.PI);
          pen.fill();
        }
      }
    });
    if (chosen >= 0) {
      pen.strokeStyle = "#fff";
      pen.lineWidth = 2;
      pen.beginPath();
      pen.arc(points[2 * chosen], points[2 * chosen + 1], radius + 5, 0, 2 * Math.PI);
      pen.stroke();
    }
  }
}
