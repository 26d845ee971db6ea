// A level's stonework, and the fog over it. The fog is only for the eye: the server sends no actor
// that the hero cannot see.

export const TILE = 16;

export class Level {
  constructor({ title, walls, stairs }) {
    Object.assign(this, { title, walls, width: walls[0].length, height: walls.length });
    this.explored = new Set();
    this.fog = canvas(this.width, this.height);
    this.darkness = new Float32Array(this.width * this.height).fill(1);
    this.stonework = canvas(this.width * TILE, this.height * TILE);
    const pen = this.stonework.getContext("2d");
    walls.forEach((row, y) => [...row].forEach((_, x) => this.paint(pen, x, y, stairs)));
  }

  isWall(x, y) {
    return this.walls[y]?.[x] !== ".";
  }

  paint(pen, x, y, stairs) {
    const box = (color, left, top, width, height) => {
      pen.fillStyle = color;
      pen.fillRect(x * TILE + left, y * TILE + top, width, height);
    };
    const luck = (n) => Math.abs(Math.sin(x * 12.99 + y * 78.23 + n * 37.7) * 43758.5) % 1;
    if (this.isWall(x, y)) {
      box("#2f2942", 0, 0, 16, 16);
      if (!this.isWall(x - 1, y)) box("#5d5478", 0, 0, 2, 16);
      if (!this.isWall(x + 1, y)) box("#5d5478", 14, 0, 2, 16);
      if (!this.isWall(x, y - 1)) box("#5d5478", 0, 0, 16, 2);
      if (this.isWall(x, y + 1)) return;
      box("#7b7199", 0, 2, 16, 2);
      for (const row of [0, 1, 2]) {
        for (const left of row % 2 ? [-4, 4, 12] : [0, 8]) {
          const [from, to] = [Math.max(0, left), Math.min(16, left + 7)];
          box(`hsl(255 16% ${36 + 9 * luck(row + left) - 3 * row}%)`, from, 5 + 4 * row, to - from, 3);
        }
      }
    } else if (stairs.some(([sx, sy]) => sx === x && sy === y)) {
      box("#0a0810", 0, 0, 16, 16);
      for (const n of [0, 1, 2, 3]) box(`hsl(42 55% ${72 - 14 * n}%)`, 1 + n, 1 + 4 * n, 14 - 2 * n, 3);
    } else {
      box("#594a40", 0, 0, 16, 16);
      box(`hsl(29 19% ${36 + 6 * luck(0)}%)`, 0, 0, 15, 15);
      box("#ffffff12", 0, 0, 15, 1);
      for (const n of [1, 2, 3]) box("#00000020", ~~(13 * luck(n)), ~~(14 * luck(n + 3)), 2, 1);
      if (luck(7) < 0.1) box("#62753f", ~~(10 * luck(8)), 14, 5, 2);
      if (this.isWall(x, y - 1)) box("#00000048", 0, 0, 16, 4);
    }
  }

  // The same line as `Grid.can_see` follows, so that the light falls where actors show.
  canSee(x, y, dx, dy) {
    const steps = Math.max(Math.abs(dx), Math.abs(dy));
    return [steps, steps - 1].some((half) => {
      let [lastX, lastY] = [x, y];
      for (let step = 1; step <= steps; step++) {
        const along = (delta) => Math.floor((2 * step * delta + half) / (2 * steps));
        const [nextX, nextY] = [x + along(dx), y + along(dy)];
        const slips = nextX !== lastX && nextY !== lastY && this.isWall(nextX, lastY) && this.isWall(lastX, nextY);
        if (slips || (step < steps && this.isWall(nextX, nextY))) return false;
        [lastX, lastY] = [nextX, nextY];
      }
      return true;
    });
  }

  // One pixel for each cell, which the canvas smooths as it scales it up.
  lightFrom(hero, radius, ease) {
    const image = new ImageData(this.width, this.height);
    this.darkness.forEach((was, cell) => {
      const [dx, dy] = [(cell % this.width) - hero.x, Math.floor(cell / this.width) - hero.y];
      const far = Math.hypot(dx, dy) / radius;
      const lit = far <= 1 && this.canSee(hero.x, hero.y, dx, dy);
      if (lit) this.explored.add(cell);
      const goal = lit ? 0.5 * far ** 2 : this.explored.has(cell) ? 0.74 : 1;
      this.darkness[cell] = was + (goal - was) * ease;
      image.data.set([10, 8, 16, 255 * this.darkness[cell]], 4 * cell);
    });
    this.fog.getContext("2d").putImageData(image, 0, 0);
  }
}

function canvas(width, height) {
  return Object.assign(document.createElement("canvas"), { width, height });
}
