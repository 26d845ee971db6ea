// Stays connected to whichever server has the room.

const REFUSED = 1008;
const ELSEWHERE = 4000;
const SILENCE = 5000; // The hero's pulse comes every two seconds.

export class Connection {
  // `listener` has message(data), trouble(text) and refused(text).
  constructor(room, greeting, listener) {
    Object.assign(this, { room, greeting, listener, servers: [location.origin], attempts: 0 });
    this.open(location.origin);
  }

  send(message) {
    if (this.socket.readyState === WebSocket.OPEN) this.socket.send(JSON.stringify(message));
  }

  close() {
    clearTimeout(this.timer);
    this.socket.onmessage = this.socket.onclose = null;
    this.socket.close();
  }

  open(server, redirected = false) {
    this.socket = new WebSocket(`${server.replace(/^http/, "ws")}/play/${this.room}`);
    this.socket.onopen = () => this.send(this.greeting);
    this.socket.onmessage = ({ data }) => {
      this.expectWord();
      this.listener.message(JSON.parse(data));
    };
    this.socket.onclose = ({ code, reason }) => {
      this.close();
      if (code === REFUSED) return this.listener.refused(reason);
      if (code !== ELSEWHERE) return this.retry(reason || "The connection to the server was lost.");
      if (redirected || !/^https?:/.test(reason)) return this.retry("The room is changing servers.");
      if (!this.servers.includes(reason)) this.servers.push(reason);
      this.open(reason, true);
    };
    this.expectWord();
  }

  // A browser can take minutes to notice that a connection is dead.
  expectWord() {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.retry("The server has gone quiet."), SILENCE);
  }

  retry(why) {
    this.close();
    this.listener.trouble(`${why} Reconnecting…`);
    const server = this.servers[this.attempts++ % this.servers.length];
    this.timer = setTimeout(() => this.open(server), 300 + 700 * Math.random());
  }
}
