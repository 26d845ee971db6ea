// Counts per state, tick time and lag, over the ticks that this page has seen.

const MOST_SAMPLES = 400;

class Trends {
  samples = [];

  add(sample) {
    this.shownTick = sample.tick;
    const before = this.samples.findLastIndex(({ tick }) => tick <= sample.tick);
    const known = this.samples[before];
    // A tick of the past is not timed again.
    const timing = sample.isPast ? { work: known?.work ?? 0, lag: known?.lag ?? 0 } : {};
    if (known?.tick === sample.tick) this.samples[before] = { ...sample, ...timing };
    else this.samples.splice(before + 1, 0, { ...sample, ...timing });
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
    const floor = () => [last, first].forEach((tick) => pen.lineTo(x(tick), y(0)));
    const markTick = () => {
      pen.fillStyle = "#fff";
      if (this.shownTick < last) pen.fillRect(x(this.shownTick), y(highest), 1, y(0) - y(highest));
    };
    return { pen, trace, floor, markTick };
  }

  drawCounts(canvas) {
    const tops = this.samples.map(({ counts }) => counts.reduce((sum, count) => sum + count, 0));
    const { pen, trace, floor, markTick } = this.axes(canvas, 2 * Math.ceil(Math.max(1, ...tops) / 2));
    for (let state = Math.max(...this.samples.map(({ counts }) => counts.length)) - 1; state >= 0; state--) {
      if (!this.samples.some(({ counts }) => counts[state])) continue;
      trace(tops);
      floor();
      pen.fillStyle = colorOf(state);
      pen.fill();
      this.samples.forEach((sample, i) => (tops[i] -= sample.counts[state] ?? 0));
    }
    markTick();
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
