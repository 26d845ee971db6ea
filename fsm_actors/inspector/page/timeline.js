// Which tick the page shows. In the present, the buttons steer the world. In the past, and in a
// replay, they only change the tick that the page asks for.

const SPEEDS = [0.1, 0.25, 0.5, 1, 2, 4, 10];
const FLAT_OUT = "flat out";

class Timeline {
  at = null; // null for the present
  playing = null; // the tick at which it began to play
  speed = null; // of playing the past
  moves = 0; // by the user; an answer from before the latest is out of date
  steps = Promise.resolve();

  constructor() {
    $("play").onclick = () => this.playOrPause();
    $("step").onclick = () => this.inTurn(() => this.step());
    $("back").onclick = () => this.inTurn(() => this.goTo((this.at ?? this.span[1]) - 1));
    $("now").onclick = () => this.goTo(null);
    $("speed").onchange = () => {
      const speed = Number($("speed").value) || FLAT_OUT;
      if (this.at === null) command("speed", { speed });
      else this.speed = speed;
    };
    $("scrub").oninput = () => this.goTo(Number($("scrub").value));
    $("timeline").onsubmit = (event) => {
      event.preventDefault();
      const [goal, [first, last]] = [Number($("goal").value), this.span];
      if (goal < first || goal > last) say(`Only ticks ${first} to ${last} can be shown.`, true);
      this.goTo(goal);
      $("goal").blur();
    };
  }

  goTo(tick) {
    const [first, last] = this.span ?? [tick, tick];
    this.at = tick === null ? null : Math.max(first, Math.min(tick, last));
    [this.playing, this.hit] = [null, null];
    this.moves++;
    refreshSoon();
  }

  // Each step starts where the one before has ended, however quickly they come.
  inTurn(step) {
    this.steps = this.steps.then(step).catch(reportError);
  }

  async step() {
    const last = this.span?.[1];
    $("back").disabled = !this.span;
    const canSteer = frame.commands.includes("step");
    if (this.pastGap > last && !frame.replay) return this.goTo(null);
    if (this.at !== null && !(this.at >= last && canSteer && frame.paused)) return this.goTo(this.pastGap ?? this.at + 1);
    this.goTo(null);
    if ((await command("step")) && this.span) this.span[1] = Math.max(this.span[1], last + 1);
    this.moves++;
  }

  // Where to go on from, if the ticks after this one cannot be shown.
  get pastGap() {
    return this.gap?.[0] === this.at ? this.gap[1] : null;
  }

  goBefore(tick) {
    if (!this.span) return say($("no-past").textContent, true);
    if (tick < this.span[0]) return say(`The past is kept only from tick ${this.span[0]} on.`, true);
    this.goTo(tick - 1);
  }

  playOrPause() {
    if (this.at === null) return command(frame.paused ? "resume" : "pause");
    const wasPlaying = this.playing !== null;
    this.goTo(wasPlaying ? this.tick : (this.pastGap ?? this.tick));
    if (!wasPlaying) [this.playing, this.clock, this.owed] = [this.at, performance.now(), 0];
  }

  // Its part of the request for a frame. It plays on only once the last tick has been shown.
  wishes() {
    if (this.playing !== null && this.at === this.tick) {
      const now = performance.now();
      this.owed += Math.min(0.25, (now - this.clock) / 1000) * frame.tick_rate * this.speed;
      [this.at, this.owed, this.clock] = [this.at + Math.floor(this.owed), this.owed % 1, now];
    }
    return { at: this.at, playing: this.playing };
  }

  take(fresh) {
    this.span = fresh.span;
    this.progress = fresh.progress;
    if (fresh.progress) return;
    [this.tick, this.gap] = [fresh.statistics.tick, fresh.gap];
    this.at = fresh.past || fresh.replay ? this.tick : null;
    if (this.at === null) this.hit = fresh.paused ? fresh.hit : null;
    else this.hit = fresh.hit ?? this.hit;
    const isAtEnd = this.at !== null && this.at >= fresh.span?.[1];
    if (isAtEnd && !fresh.replay && !fresh.crash && (fresh.paused || this.playing !== null)) this.at = null;
    if (fresh.hit || fresh.gap || isAtEnd || this.at === null) this.playing = null;
  }

  show(fresh) {
    const [isPresent, { span, progress }] = [this.at === null, this];
    this.speed ??= Math.max(1, Math.round(1 / fresh.tick_rate));
    const speed = isPresent ? fresh.speed : this.speed;
    const isStill = isPresent ? fresh.paused : this.playing === null;
    $("play").textContent = !isStill ? "Pause" : isPresent || fresh.replay ? "Resume" : "Play";
    $("play").disabled = $("step").disabled = isPresent && !fresh.commands.includes("pause");
    $("speed").disabled = isPresent && !fresh.commands.includes("speed");
    $("back").disabled = !span || (this.at ?? this.tick) <= span[0];
    const speeds = [...new Set([...SPEEDS, speed])].filter(Number).sort((a, b) => a - b);
    if (isPresent && fresh.can_race) speeds.push(FLAT_OUT);
    const label = (each) => (each === FLAT_OUT ? "Flat out" : `${each}×`);
    fill($("speed"), [speeds, speed], () => speeds.map((each) => new Option(label(each), each, false, each === speed)));
    document.body.classList.toggle("past", !isPresent && !fresh.replay);
    $("no-past").textContent = fresh.no_past;
    $("timeline").hidden = !span;
    if (!span) return;
    [$("first").textContent, $("last").textContent] = span;
    // While it is dragged, its ends hold still.
    if (!$("scrub").matches(":active")) {
      [$("scrub").min, $("scrub").max] = span;
      $("scrub").value = this.at ?? span[1];
    }
    Object.assign($("now"), { hidden: fresh.replay, disabled: isPresent });
    $("progress").hidden = !progress || this.playing !== null;
    if (progress) Object.assign($("progress"), { max: progress[2] - progress[0] || 1, value: progress[1] - progress[0] });
  }

  // The chosen actor's transitions and the world's reloads, as marks on the track.
  showMoments(actor) {
    const [first, last] = this.span ?? [0, 0];
    const ticks = (actor?.history ?? []).filter(({ kind, tick }) => kind === "move" && tick >= first).map(({ tick }) => tick);
    fillList($("moments"), ticks, () => element("i"));
    const reloads = frame.reloads.filter((tick) => tick >= first);
    fillList($("reloads"), reloads, (tick) => button("", `Reloaded after tick ${tick}`, () => this.goTo(tick), "↻"));
    for (const [marks, list] of [[ticks, $("moments")], [reloads, $("reloads")]]) {
      marks.forEach((tick, i) => (list.children[i].style.left = `${(100 * (tick - first)) / (last - first || 1)}%`));
    }
  }

  get status() {
    const { hit, progress, span, at } = this;
    if (progress && this.playing === null) return `Going to tick ${progress[2]}: at ${progress[1]}`;
    if (hit) return `${hit.name} entered ${hit.state} in tick ${hit.tick}.`;
    if (at === null || frame?.replay || !frame || !span) return "";
    const ago = `${((span[1] - at) / frame.tick_rate).toFixed(1)} s back`;
    return `Rewound to tick ${at}, ${ago}.${frame.paused || frame.crash ? "" : " The world itself runs on."}`;
  }
}
