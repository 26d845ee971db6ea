// Plays many clients, each with its server's own client library, and prints what they saw.
import { createRequire } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "../../fsm_actors/server/client.js";

const { kind, url, clients, rooms, warmUp, seconds, packages } = JSON.parse(process.argv[2]);
const PERIOD = 100; // ms between a player's inputs

// Each joins, calls `show` with the last input that its own view shows, and returns how to steer.
const joiners = {
  async game(room, options, show) {
    const joined = await connect(url, { room, options });
    joined.on("update", () => show(joined.me?.seen));
    return (order) => joined.send("Steer", order);
  },
  async bare(room, options, show) {
    const socket = new WebSocket(url.replace("http", "ws"));
    socket.onopen = () => socket.send(JSON.stringify({ room, options }));
    const { me } = JSON.parse((await new Promise((got) => (socket.onmessage = got))).data);
    socket.onmessage = ({ data }) => show(JSON.parse(data).changed[me]?.seen);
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
