// Counts per state, tick time and lag, over the ticks that this page has seen.

const MOST_SAMPLES = 400;

class Trends {
  samples = [];

  add(sample) {
    // A replay may have jumped back.
    while (this.samples.length && this.samples.at(-1).tick >= sample.tick) this.samples.pop();
    this.samples.push(sample);
    if (this.samples.length > MOST_SAMPLES) this.thin();
  }

  // Drops the sample whose neighbours are closest, and keeps its peaks.
  thin() {
    const { samples } = this;
    const gap = (i) => samples[i + 1].tick - samples[i - 1].tick;
    let closest = 1;
    for (let i = 2; i < samples.length - 1; i++) if (gap(i) < gap(closest)) closest = i;
    const [dropped] = samples.splice(closest, 1);
    for (const name of ["work", "lag"]) samples[closest][name] = Math.max(samples[closest][name], dropped[name]);
  }

  axes(canvas, highest) {
    const { pen, width, height } = surface(canvas);
    const [first, last] = [this.samples[0].tick, this.samples.at(-1).tick];
    const x = (tick) => 44 + ((tick - first) / (last - first || 1)) * (width - 56);
    const y = (value) => height - 22 - (value / highest) * (height - 34);
    pen.textAlign = "right";
    for (const value of [0, highest / 2, highest]) {
      pen.fillStyle = "#2a3447";
      pen.fillRect(44, y(value), width - 56, 1);
      pen.fillStyle = "#8d9ab1";
      pen.fillText(value, 38, y(value) + 4);
    }
    pen.fillText(last, width - 12, height - 7);
    pen.textAlign = "left";
    pen.fillText(`tick ${first}`, 44, height - 7);
    const trace = (values) => {
      pen.beginPath();
      this.samples.forEach((sample, i) => pen.lineTo(x(sample.tick), y(values[i])));
    };
    return { pen, trace, floor: () => [last, first].forEach((tick) => pen.lineTo(x(tick), y(0))) };
  }

  drawCounts(canvas) {
    const tops = this.samples.map((sample) => sample.total);
    const { pen, trace, floor } = this.axes(canvas, 2 * Math.ceil(Math.max(1, ...tops) / 2));
    for (const [state, color] of [...colors].reverse()) {
      if (!this.samples.some((sample) => sample.counts.has(state))) continue;
      trace(tops);
      floor();
      pen.fillStyle = color;
      pen.fill();
      this.samples.forEach((sample, i) => (tops[i] -= sample.counts.get(state) ?? 0));
    }
  }

  drawTiming(canvas) {
    const highest = Math.max(1, ...this.samples.map((sample) => Math.max(sample.work, sample.lag)));
    const power = 10 ** Math.floor(Math.log10(highest));
    const { pen, trace } = this.axes(canvas, power * [1, 2, 4, 6, 10].find((n) => n * power >= highest));
    for (const [name, color] of [["lag", "#ffb454"], ["work", "#6cb6ff"]]) {
      trace(this.samples.map((sample) => sample[name]));
      pen.strokeStyle = color;
      pen.stroke();
    }
  }
}
