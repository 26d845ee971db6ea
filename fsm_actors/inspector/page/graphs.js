// Counts per state, tick time and lag, over the ticks that this page has seen.

const MOST_SAMPLES = 400;

const shortNumber = (value, digits = 4) =>
  value.toLocaleString("en", { maximumSignificantDigits: digits, notation: notationOf(Math.abs(value)) });
const notationOf = (size) => (size >= 1e15 || (size && size < 1e-3) ? "scientific" : size >= 1e4 ? "compact" : "standard");

function drawAxes(canvas, [first, last], [lowest, highest]) {
  const { pen, width, height } = surface(canvas);
  const x = (tick) => 44 + ((tick - first) / (last - first || 1)) * (width - 56);
  const y = (value) => height - 22 - ((value - lowest) / (highest - lowest)) * (height - 34);
  pen.textAlign = "right";
  for (const value of [lowest, (lowest + highest) / 2, highest]) {
    pen.fillStyle = "#2a3447";
    pen.fillRect(44, y(value), width - 56, 1);
    pen.fillStyle = "#8d9ab1";
    pen.fillText(shortNumber(value), 38, y(value) + 4, 36);
  }
  pen.fillText(last, width - 12, height - 7);
  pen.textAlign = "left";
  pen.fillText(`tick ${first}`, 44, height - 7);
  const markTick = (tick) => {
    pen.fillStyle = "#fff";
    if (tick < last) pen.fillRect(x(tick), y(highest), 1, y(lowest) - y(highest));
  };
  return { pen, x, y, markTick };
}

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
    const [first, last] = [this.samples[0].tick, this.samples.at(-1).tick];
    const { pen, x, y, markTick } = drawAxes(canvas, [first, last], [0, highest]);
    const trace = (values) => {
      pen.beginPath();
      this.samples.forEach((sample, i) => pen.lineTo(x(sample.tick), y(values[i])));
    };
    const floor = () => [last, first].forEach((tick) => pen.lineTo(x(tick), y(0)));
    return { pen, trace, floor, markTick: () => markTick(this.shownTick) };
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
