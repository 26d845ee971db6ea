/** An actor as others see it, with its chart's public fields, and for `me` any private ones. */
export interface View {
  id: string;
  name: string | null;
  tags: string[];
  state: string;
  active: string[];
  animation: string | null;
  [field: string]: any;
}

/** What has changed by the end of `tick`, by actor id. `room.actors` already shows it. */
export interface Update {
  tick: number;
  added: Record<string, View>;
  changed: Record<string, Partial<View>>;
  removed: string[];
  played: Record<string, string>;
  emitted?: { actor: string; type: string; value: any }[];
  missed?: number;
}

export type Status = "connected" | "reconnecting" | "closed";

export interface Listeners {
  update: (update: Update) => void;
  played: (animation: string, actor: View) => void;
  emitted: (type: string, value: any, actorId: string) => void;
  status: (status: Status, reason: string) => void;
  /** The server did not accept a `send`. With no listener, the reason goes to the console. */
  refused: (reason: string) => void;
}

export interface Room {
  /** The room's name, which changes if the server moves the actor. */
  readonly name: string;
  /** The view of the player's own actor. Undefined once that has stopped. */
  readonly me: View;
  readonly id: string;
  readonly player: string;
  readonly token: string;
  readonly actors: ReadonlyMap<string, View>;
  readonly tick: number;
  readonly status: Status;
  readonly reason: string;
  /** The views for drawing, with `x`, `y` and `z` interpolated. `time` is as `performance.now()`. */
  at(time?: number): Map<string, View>;
  /** Sends an event. It is handled exactly once, even if the connection is down just now. */
  send(event: string, fields?: object): void;
  /** Like `send`, and gives the actor's reply. Rejects with `Refused`. */
  ask<Reply = any>(event: string, fields?: object): Promise<Reply>;
  /** Resolves once all that was sent so far is stored. */
  confirmed(): Promise<void>;
  /** Returns a function that removes the listener. */
  on<Kind extends keyof Listeners>(kind: Kind, listener: Listeners[Kind]): () => void;
  /** Gives up the seat, after all that was sent. If the server is out of reach, it tries for 5 s. */
  leave(): Promise<void>;
}

export interface Settings {
  /** With none, the server chooses. */
  room?: string;
  /** For the server's `auth`. If left out, the tab reuses its guest token; null makes a new guest. */
  token?: string | null;
  /** For the server's `join`. */
  options?: object;
  /** Seconds to keep trying to join; 10 by default. Once joined, it reconnects for ever. */
  patience?: number;
}

/** The server has turned down the player or an ask, or could not be reached. */
export class Refused extends Error {}

/** `url` is that of the game, or of several of its servers. By default it is where this file is. */
export function connect(url?: string | URL | (string | URL)[], settings?: Settings): Promise<Room>;
