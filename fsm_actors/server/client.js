// The client of an fsm_actors Game, for browsers and Node 22. It speaks docs/protocol.md.

const VERSION = 1;
const SILENCE = 5000; // ms. A live server sends a message at least every 2 s.
const MOST_OPEN_ASKS = 32;
const MOST_UNCONFIRMED = 10000;
const GAVE_UP = "You have left, but the server could not be told.";
const CROWDED_OUT = "Too many later asks wait. The event was taken, but its answer is dropped.";
const AXES = ["x", "y", "z"];
const keysInUse = new Set(); // the storage keys of the guest tokens that this page's rooms hold

export class Refused extends Error {}

export function connect(url = new URL(".", import.meta.url), settings = {}) {
  return new Promise((resolve, reject) => new Room(url, settings, resolve, reject));
}

class Room {
  name = null;
  id = null;
  player = null;
  actors = new Map();
  status = "connecting";
  reason = "";
  tick = 0;

  #hello; #servers; #attempts = 0; #socket; #timer; #opening; #key; #welcome; #wasRedirected; #leaving;
  #listeners = new Map();
  #count = 0; #sentUpTo = 0; #unconfirmed = []; #asks = new Map(); #waiters = [];
  #tracks = new Map(); #offset;
  #arriving; // a welcome, and the updates that have followed it

  constructor(urls, { room = null, token, options = {}, patience = 10 }, resolve, reject) {
    this.#servers = [urls].flat().map((url) => toSocketUrl(url));
    // A guest is the same player after a reload, and another in each tab.
    const key = `fsm_actors ${this.#servers[0]} ${room}`;
    if (token === undefined && !keysInUse.has(key)) keysInUse.add((this.#key = key));
    this.token = token ?? (this.#key && withStorage((storage) => storage.getItem(key))) ?? null;
    const client = crypto.getRandomValues(new Uint32Array(5)).join("-");
    this.#hello = { hello: VERSION, client, room, options };
    this.#opening = { resolve, reject, until: performance.now() + 1000 * patience };
    this.#open(this.#servers[0]);
  }

  get me() {
    return this.actors.get(this.id);
  }

  on(kind, listener) {
    if (!["update", "played", "emitted", "status", "refused"].includes(kind)) {
      throw new TypeError(`A room has no event "${kind}".`);
    }
    if (!this.#listeners.has(kind)) this.#listeners.set(kind, new Set());
    this.#listeners.get(kind).add(listener);
    return () => this.#listeners.get(kind).delete(listener);
  }

  send(event, fields) {
    this.#add({ send: event, fields });
  }

  ask(event, fields) {
    return new Promise((resolve, reject) => {
      if (this.status === "closed") throw new Refused(this.reason);
      if (this.#leaving) throw new Refused("You have left.");
      this.#add({ ask: event, fields }, { resolve, reject });
    });
  }

  confirmed() {
    return new Promise((resolve, reject) => {
      if (this.status === "closed" && this.#unconfirmed.length) throw new Refused(this.reason);
      this.#waiters.push({ number: this.#count, resolve, reject });
      this.#confirm(0);
    });
  }

  leave() {
    if (this.status === "closed") return Promise.resolve();
    this.#leaving ??= setTimeout(() => this.#close(GAVE_UP), SILENCE);
    const closed = new Promise((resolve) => this.on("status", (now) => now === "closed" && resolve()));
    this.#flush();
    return closed;
  }

  at(time = performance.now()) {
    const { tick_rate: rate, every, wrap } = this.#welcome;
    // Draw the recent past, so that there is usually a later update to move towards.
    const tick = (time / 1000 - this.#offset) * rate - 1.5 * every;
    const views = new Map(this.actors);
    for (const [id, track] of this.#tracks) {
      const next = track.findIndex((point) => point.tick > tick);
      if (next < 0) continue;
      const [from, to] = [track[Math.max(0, next - 1)], track[next]];
      const part = from === to ? 0 : (tick - from.tick) / (to.tick - from.tick);
      const view = { ...views.get(id) };
      AXES.forEach((axis, index) => {
        if (typeof from[axis] !== "number" || typeof to[axis] !== "number") return;
        const [size, step] = [wrap?.[index], to[axis] - from[axis]];
        const place = from[axis] + part * (size ? step - size * Math.round(step / size) : step);
        view[axis] = size ? place - size * Math.floor(place / size) : place;
      });
      views.set(id, view);
    }
    return views;
  }

  // Input. Each piece is numbered, and is sent again until the server has confirmed it.

  #add({ send, ask, fields = {} }, asker) {
    if (typeof (send ?? ask) !== "string") throw new TypeError("An event is given by its name.");
    if (typeof fields !== "object" || !fields || Array.isArray(fields)) {
      throw new TypeError("An event's fields are an object.");
    }
    if (this.status === "closed" || this.#leaving) return;
    if (this.#unconfirmed.length >= MOST_UNCONFIRMED) throw new RangeError("Too much input waits.");
    const text = JSON.stringify({ n: this.#count + 1, send, ask, fields }, onlyFinite);
    if (text.length + (asker ? 8 * MOST_OPEN_ASKS : 0) > (this.#welcome.message_size ?? Infinity)) {
      throw new RangeError(`The server takes at most ${this.#welcome.message_size} characters.`);
    }
    this.#unconfirmed.push({ number: ++this.#count, text });
    if (asker) this.#asks.set(this.#count, asker);
    this.#flush();
  }

  #flush() {
    const waiting = this.#unconfirmed;
    while (this.status === "connected" && this.#sentUpTo < this.#count) {
      let { number, text } = waiting[waiting.length - (this.#count - this.#sentUpTo)];
      if (this.#asks.has(number)) {
        // The server keeps the answers to these, in case they were lost on their way.
        const open = [...this.#asks.keys()].filter((other) => other < number);
        if (open.length >= MOST_OPEN_ASKS) {
          if (waiting[0].number < number) return;
          // The actor has postponed every open ask, perhaps until an input that is queued behind
          // this one. So give up the oldest.
          return this.#answered({ answer: open[0], error: CROWDED_OUT });
        }
        text = `{"open":[${open}],${text.slice(1)}`;
      }
      this.#socket.send(text);
      this.#sentUpTo = number;
    }
    if (this.#leaving && this.status === "connected") this.#socket.send('{"leave":true}');
  }

  #confirm(handled) {
    const waiting = this.#unconfirmed;
    if (waiting.length) waiting.splice(0, Math.max(0, handled - waiting[0].number + 1));
    const first = waiting[0]?.number ?? Infinity;
    while (this.#waiters[0]?.number < first) this.#waiters.shift().resolve();
  }

  // What the server says.

  #take(message) {
    if ("bye" in message) return this.#bye(message);
    if ("handled" in message) this.#confirm(message.handled);
    if ("welcome" in message) this.#greeted(message);
    if ("answer" in message) this.#answered(message);
    if ("refused" in message && !this.#tell("refused", message.error)) console.warn(message.error);
    if ("handled" in message && this.#sentUpTo < this.#count) this.#flush();
    if (!("tick" in message)) return;
    if (!this.#arriving) return this.#update(message);
    this.#arriving.push(message);
    if (this.#arriving[0].me in message.added) this.#arrive();
  }

  #greeted(welcome) {
    this.token = welcome.token ?? this.token;
    if (this.#key) withStorage((storage) => storage.setItem(this.#key, this.token));
    // A welcome while connected means a move, so resend nothing.
    if (this.status !== "connected") this.#sentUpTo = welcome.handled;
    [this.#arriving, this.#attempts, this.#hello.resume] = [[welcome], 0, true];
  }

  // Switches to the welcomed room. This waits for the player's view, so `me` is never missing.
  #arrive() {
    const [welcome, ...updates] = this.#arriving;
    Object.assign(this, { name: welcome.room, id: welcome.me, player: welcome.player });
    [this.#welcome, this.#offset, this.#arriving] = [welcome, undefined, null];
    [this.actors, this.#tracks].forEach((map) => map.clear());
    updates.forEach((update) => this.#update(update));
    if (this.status === "closed") return; // A listener has left.
    this.#opening?.resolve(this);
    [this.#opening, this.status] = [null, "connected"];
    this.#flush();
    this.#setStatus("connected", "");
  }

  #answered({ answer, value, error }) {
    const asker = this.#asks.get(answer); // An answer may come twice.
    this.#asks.delete(answer);
    error === undefined ? asker?.resolve(value) : asker?.reject(new Refused(error));
    this.#flush();
  }

  #update(update) {
    const { tick, added, changed, played, removed, emitted = [] } = update;
    // The shortest delay so far maps ticks to the local clock. The offset may grow slowly, to
    // follow a server that has lagged.
    const offset = performance.now() / 1000 - tick / this.#welcome.tick_rate;
    const isLater = offset > this.#offset && offset < this.#offset + 1;
    this.#offset = isLater ? this.#offset + 0.05 * (offset - this.#offset) : offset;
    this.tick = tick;
    for (const [id, view] of Object.entries(added)) this.actors.set(id, view);
    for (const [id, fields] of Object.entries(changed)) {
      const before = this.actors.get(id);
      this.actors.set(id, { ...before, ...fields });
      if (AXES.some((axis) => axis in fields)) this.#track(id, before, tick);
    }
    for (const [id, animation] of Object.entries(played)) this.#tell("played", animation, this.actors.get(id));
    for (const { type, value, actor } of emitted) this.#tell("emitted", type, value, actor);
    for (const id of removed) [this.actors, this.#tracks].forEach((map) => map.delete(id));
    if (this.me || removed.includes(this.id)) this.#tell("update", update);
  }

  #track(id, before, tick) {
    const point = ({ x, y, z }, at) => ({ x, y, z, tick: at });
    const track = (this.#tracks.get(id) ?? []).slice(-4);
    const start = tick - this.#welcome.every; // The actor stood still until the update before this one.
    if (!(track.at(-1)?.tick >= start)) track.push(point(before, start));
    this.#tracks.set(id, [...track, point(this.actors.get(id), tick)]);
  }

  // The connection.

  #open(server, redirected = false) {
    let socket;
    try {
      socket = this.#socket = new WebSocket(server);
    } catch (error) { // as for a ws: address on an https: page
      if (!this.#socket) throw error;
      return this.#retry(error.message);
    }
    this.#wasRedirected = redirected;
    socket.onopen = () => socket.send(JSON.stringify({ ...this.#hello, token: this.token, redirected }));
    socket.onmessage = ({ data }) => {
      this.#expectWord();
      this.#take(JSON.parse(data));
    };
    socket.onerror = socket.onclose = () => this.#retry("The connection to the server was lost.");
    this.#expectWord();
  }

  // TCP can take minutes to report a dead connection, so silence counts as one.
  #expectWord() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#retry("The server has gone quiet."), SILENCE);
  }

  #bye({ bye: reason, retry, address }) {
    if (!retry) return this.#close(reason);
    const server = address && /^(ws|http)s?:\/\//.test(address) && toSocketUrl(address);
    if (server && !this.#servers.includes(server)) this.#servers.push(server);
    if (!server || this.#wasRedirected) return this.#retry(reason);
    this.#hangUp();
    if (!this.#opening) this.#setStatus("reconnecting", reason);
    if (this.status !== "closed") this.#open(server, true);
  }

  #retry(reason) {
    this.#hangUp();
    if (performance.now() > this.#opening?.until) return this.#close(reason);
    const server = this.#servers[++this.#attempts % this.#servers.length];
    const pause = Math.min(2000, 50 * 1.5 ** this.#attempts) * (0.5 + Math.random());
    this.#timer = setTimeout(() => this.#open(server), pause);
    if (!this.#opening) this.#setStatus("reconnecting", reason);
  }

  #hangUp() {
    clearTimeout(this.#timer);
    this.#socket.onopen = this.#socket.onmessage = this.#socket.onclose = this.#socket.onerror = null;
    this.#socket.close();
  }

  #close(reason) {
    if (this.status === "closed") return;
    this.#hangUp();
    clearTimeout(this.#leaving);
    keysInUse.delete(this.#key);
    const waiting = [this.#opening, ...this.#asks.values(), ...this.#waiters.splice(0)];
    for (const each of waiting) each?.reject(new Refused(reason));
    this.#asks.clear();
    this.#setStatus("closed", reason);
  }

  #setStatus(status, reason) {
    Object.assign(this, { status, reason });
    this.#tell("status", status, reason);
  }

  // A listener's error is reported, but must not leave an update half applied.
  #tell(kind, ...values) {
    for (const listener of [...(this.#listeners.get(kind) ?? [])]) {
      try {
        listener(...values);
      } catch (error) {
        queueMicrotask(() => { throw error; });
      }
    }
    return this.#listeners.get(kind)?.size;
  }
}

function toSocketUrl(url) {
  return new URL(url, globalThis.location?.href).href.replace(/^http/, "ws");
}

function onlyFinite(name, value) {
  if (typeof value === "number" && !Number.isFinite(value)) throw new TypeError(`${name} is ${value}.`);
  return value;
}

// A page may be denied its storage, and Node has none that is a player's own.
function withStorage(use) {
  try {
    return globalThis.document ? use(sessionStorage) : null;
  } catch {
    return null;
  }
}
