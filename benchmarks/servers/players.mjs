// Plays many clients, and prints what they saw. They do little, as they share the server's machine.
import { createRequire } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";

const { kind, url, clients, rooms, warmUp, seconds, packages } = JSON.parse(process.argv[2]);
const PERIOD = 100; // ms between a player's inputs

function open(hello, show) {
  const socket = new WebSocket(url.replace("http", "ws"));
  socket.onopen = () => socket.send(JSON.stringify(hello));
  let me;
  return new Promise((resolve) => {
    socket.onmessage = ({ data }) => {
      const message = JSON.parse(data);
      if (message.bye) throw new Error(message.bye);
      if (message.changed) show(message.changed[me]?.seen);
      if ((me ??= message.me)) resolve(socket);
    };
  });
}

// Each joins, calls `show` with the last input that its own view shows, and returns how to steer.
const joiners = {
  async game(room, options, show) {
    const socket = await open({ hello: 1, client: crypto.randomUUID(), room, options }, show);
    return (fields) => socket.send(JSON.stringify({ n: fields.number, send: "Steer", fields }));
  },
  async bare(room, options, show) {
    const socket = await open({ room, options }, show);
    return (order) => socket.send(JSON.stringify(order));
  },
  async colyseus(room, options, show) {
    const { Client } = createRequire(`${packages}/`)("@colyseus/sdk");
    const joined = await new Client(url).joinOrCreate("field", { room, ...options });
    joined.onStateChange((state) => show(state.dots.get(joined.sessionId)?.seen));
    return (order) => joined.send("Steer", order);
  },
};

const latencies = [];
const counts = { sent: 0, shown: 0, updates: 0 };
let began = Infinity;
const isMeasured = (time) => time >= began + 1000 * warmUp && time < began + 1000 * (warmUp + seconds);

async function join(room) {
  await sleep(PERIOD * Math.random()); // Rooms open at any moment, and so are out of step.
  const sentAt = [];
  let shown = 0;
  const place = { x: 1000 * Math.random(), y: 1000 * Math.random() };
  const steer = await joiners[kind](`room-${room}`, place, (seen = 0) => {
    const now = performance.now();
    if (isMeasured(now)) counts.updates++;
    for (; shown < seen; shown++, counts.shown++) {
      if (isMeasured(sentAt[shown])) latencies.push(now - sentAt[shown]);
    }
  });
  return async function play() {
    for (let slot = 0; slot < (1000 * (warmUp + seconds)) / PERIOD; slot++) {
      // At a random moment of its slot, so that no player keeps in step with the updates.
      await sleep(Math.max(0, began + (slot + Math.random()) * PERIOD - performance.now()));
      const [dx, dy] = [0, 0].map(() => Math.floor(3 * Math.random()) - 1);
      steer({ dx, dy, number: sentAt.push(performance.now()) });
      counts.sent++;
    }
  };
}

const players = [];
while (players.length < clients) {
  const size = Math.min(rooms, clients - players.length); // one for each room at a time
  players.push(...(await Promise.all(Array.from({ length: size }, (_, room) => join(room)))));
}
began = performance.now();
console.log("playing");
await Promise.all(players.map((play) => play()));
for (let tries = 0; tries < 100 && counts.shown < counts.sent; tries++) await sleep(100);
latencies.sort((a, b) => a - b);
const [median, p99] = [0.5, 0.99].map((part) => latencies[Math.floor(part * latencies.length)]);
console.log(JSON.stringify({ ...counts, median, p99 }));
process.exit();
