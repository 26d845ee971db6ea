"use strict";
// Whatever comes from the world reaches the page as text nodes only.

const $ = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

// Rebuilds only on a change, so that clicks, scrolling and selected text survive.
function fill(parent, value, build) {
  const key = JSON.stringify(value);
  if (parent.shownKey !== key) {
    parent.shownKey = key;
    parent.replaceChildren(...build(value));
  }
}

// For a list that changes often: an item that stays keeps its element, so a click on it is not lost.
function fillList(parent, items, build) {
  const old = new Map([...parent.children].map((child) => [child.itemKey, child]));
  const children = items.map((item) => {
    const itemKey = JSON.stringify(item);
    const child = old.get(itemKey) ?? Object.assign(build(item), { itemKey });
    old.delete(itemKey);
    return child;
  });
  for (const child of [...parent.children]) if (!children.includes(child)) child.remove();
  children.forEach((child, i) => parent.children[i] === child || parent.insertBefore(child, parent.children[i] ?? null));
}

function button(className, title, action, ...children) {
  const onclick = (event) => {
    event.stopPropagation();
    action();
  };
  return Object.assign(element("button", className, ...children), { type: "button", title, onclick });
}

const actorLink = ({ id, name }) => button("link", `Show ${name}`, () => choose(id), name);

function say(text, isProblem = false) {
  const [shown, other] = isProblem ? [$("problem"), $("outcome")] : [$("outcome"), $("problem")];
  [shown.textContent, shown.hidden, other.hidden] = [text, false, true];
  clearTimeout(say.timer);
  say.timer = setTimeout(() => (shown.hidden = true), 6000);
}

function definitions(pairs) {
  return pairs.map(([name, value]) =>
    element("div", "", element("dt", "", name), element("dd", "", value)));
}

function unpack(text, Numbers = Float32Array) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i);
  return new Numbers(bytes.buffer);
}

const PALETTE = ["#6cb6ff", "#ffb454", "#5fd4a2", "#ff6b72", "#c79bff", "#f2e86d", "#58d6e6", "#ff9ad5"];
PALETTE.push("#f4f4f4", "#3f63ff", "#b3611f", "#2c9a2c", "#e02bd0", "#a6e22e", "#0b8f8f", "#b3203f", "#8347e0", "#9a8f2a", "#d9b99b");
const COLOR_NAMES = ["blue", "orange", "green", "red", "purple", "yellow", "cyan", "pink", "white"];

// The server numbers the states. An actor that has yet to start has none.
function colorOf(state) {
  return state === undefined ? "#8d9ab1" : (PALETTE[state] ?? `hsl(${(state * 137.5) % 360} 55% 62%)`);
}

function traceCircle(pen, x, y, radius) {
  pen.beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
}

// A cleared canvas, to be drawn on in CSS pixels.
function surface(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const [across, down] = [width, height].map((size) => Math.round(size * devicePixelRatio));
  if (canvas.width !== across || canvas.height !== down) [canvas.width, canvas.height] = [across, down];
  const pen = canvas.getContext("2d");
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pen.clearRect(0, 0, width, height);
  pen.font = "11px system-ui, sans-serif";
  return { pen, width, height };
}
