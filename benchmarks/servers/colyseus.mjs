// The same game on Colyseus, whose packages are in the folder that the argument names.
import { createRequire } from "node:module";

const require = createRequire(`${process.argv[2]}/`);
const { Room, Server } = require("@colyseus/core");
const { schema, t } = require("@colyseus/schema");
const { WebSocketTransport } = require("@colyseus/ws-transport");

const Dot = schema({ x: t.number(), y: t.number(), seen: t.number() }, "Dot");
const Dots = schema({ dots: t.map(Dot) }, "Dots");
const wrapped = (value) => (value + 1000) % 1000;

class Field extends Room {
  onCreate() {
    this.state = new Dots();
    this.patchRate = 100;
    this.onMessage("Steer", (client, { dx, dy, number }) => {
      Object.assign(this.state.dots.get(client.sessionId), { dx, dy, seen: number });
    });
    this.setTimestep((milliseconds) => {
      this.state.dots.forEach((dot) => {
        dot.x = wrapped(dot.x + 0.151 * dot.dx * milliseconds);
        dot.y = wrapped(dot.y + 0.151 * dot.dy * milliseconds);
      });
    }, 1000 / 30);
  }

  onJoin(client, { x, y }) {
    const dot = Object.assign(new Dot(), { x, y, seen: 0, dx: 1, dy: 1 });
    this.state.dots.set(client.sessionId, dot);
  }
}

const transport = new WebSocketTransport();
const server = new Server({ transport, greet: false });
server.define("field", Field).filterBy(["room"]);
await server.listen(0, "127.0.0.1");
console.log(`http://127.0.0.1:${transport.server.address().port}/`);
