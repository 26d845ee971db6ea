// Keys, and for a phone a stick. Both steer, and keys press the buttons on the screen.

const DIRECTIONS = {
  ArrowLeft: [-1, 0], KeyA: [-1, 0], ArrowRight: [1, 0], KeyD: [1, 0],
  ArrowUp: [0, -1], KeyW: [0, -1], ArrowDown: [0, 1], KeyS: [0, 1],
};
const BUTTONS = { Space: "strike", KeyQ: "bash", KeyR: "drink", KeyE: "take" };
const byId = (id) => document.getElementById(id);

// Calls `steer(dx, dy)` whenever the heading changes.
export function listen(steer) {
  const held = new Set();
  let heading = [0, 0];
  const head = (...to) => `${to}` !== `${heading}` && steer(...(heading = to));
  const along = (axis) => Math.sign([...held].reduce((sum, code) => sum + DIRECTIONS[code][axis], 0));
  const isOurs = ({ code }) => !byId("game").hidden && (code in DIRECTIONS || code in BUTTONS || code === "KeyT");

  onkeydown = (event) => {
    if (event.key === "Escape") byId("menu").hidden = true;
    if (!isOurs(event) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault(); // So a button that has the focus does not take the space bar.
    if (event.repeat) return;
    if (event.code in BUTTONS) return byId(BUTTONS[event.code]).click();
    if (event.code === "KeyT") return byId("offers").firstChild?.click();
    held.add(event.code);
    head(along(0), along(1));
  };
  onkeyup = (event) => {
    if (isOurs(event)) event.preventDefault();
    if (held.delete(event.code)) head(along(0), along(1));
  };
  onblur = () => {
    held.clear();
    head(0, 0);
  };

  byId("view").onpointerdown = () => (byId("menu").hidden = true);

  const stick = byId("stick");
  const push = (x, y) => {
    const length = Math.hypot(x, y);
    const [shown, pushed] = [Math.min(1, 38 / length), length > 14];
    stick.firstChild.style.translate = `${x * shown}px ${y * shown}px`;
    head(...[x, y].map((part) => (pushed && Math.abs(part) > 0.42 * length ? Math.sign(part) : 0)));
  };
  stick.onpointerdown = stick.onpointermove = (event) => {
    if (event.type === "pointerdown") stick.setPointerCapture(event.pointerId);
    if (!stick.hasPointerCapture(event.pointerId)) return;
    const { x, y, width, height } = stick.getBoundingClientRect();
    push(event.clientX - x - width / 2, event.clientY - y - height / 2);
  };
  stick.onlostpointercapture = () => push(0, 0);

  // A second finger makes no click, and the first is on the stick.
  for (const id of Object.values(BUTTONS)) {
    byId(id).addEventListener("touchstart", (event) => {
      event.preventDefault();
      byId(id).click();
    }, { passive: false });
  }
}
