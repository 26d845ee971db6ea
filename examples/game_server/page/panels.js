// All that lies over the picture: who is in sight, the bag, and what can be picked up.

import { icon } from "./sprites.js";

const USES = {
  sword: "The sword doubles your blows.",
  shield: "The shield halves your wounds.",
  potion: "A potion heals you.",
  gem: "A gem is good for trading.",
  crown: "The ogre's crown, to keep or to trade.",
};

const MOST_OFFERS = 3;
const SECOND_THOUGHT = 600; // ms
let lastDeal = -Infinity;

export const byId = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Only if `key` is new, since a click is lost if its button is replaced while it is down.
function fill(id, key, makeChildren) {
  const [parent, text] = [byId(id), JSON.stringify(key)];
  if (parent.shows !== text) parent.replaceChildren(...makeChildren());
  parent.shows = text;
}

export function showPanels(room, rules) {
  const { actors, id: you, me: hero } = room;
  const heroes = [hero, ...[...actors.values()].filter((actor) => actor.nick && actor !== hero)];
  const max = rules.full_hp.hero;
  fill("heroes", heroes.map(({ nick, hp }) => [nick, hp]), () => heroes.map(({ id, nick, hp }) =>
    element("li", { className: id === you ? "you" : "" },
      element("bdi", {}, nick),
      element("meter", { max, value: hp, low: 0.3 * max, high: 0.6 * max, optimum: max }))));

  if (byId("bag").room !== room) byId("bag").shows = byId("offers").shows = null; // Their buttons act on a room.
  byId("bag").room = room;
  fill("bag", hero.bag, () => {
    byId("menu").hidden = true;
    return Array.from({ length: rules.bag_size }, (_, slot) => {
      const item = hero.bag[slot];
      if (!item) return element("button", { disabled: true, ariaLabel: "Empty" });
      return element("button", { title: USES[item], onclick: () => toggleMenu(item, rules, room) }, icon(item));
    });
  });
  byId("drink").disabled = !hero.bag.includes("potion") || hero.hp === max;
  byId("bash").disabled = !hero.can_bash;
  byId("ending").hidden = !hero.won_by;
  byId("winner").textContent = hero.won_by ?? "";

  const distance = (actor) => Math.hypot(actor.x - hero.x, actor.y - hero.y);
  const near = [...actors.values()].filter((actor) => actor.item && distance(actor) <= rules.reach);
  const deals = near.sort((a, b) => distance(a) - distance(b)).map((loot) => ({ loot, ...deal(loot, hero, rules) }));
  const choices = hero.hp ? deals.sort((a, b) => !a.possible - !b.possible) : [];
  const take = (loot) => {
    lastDeal = performance.now();
    room.send("Take", { loot: loot.id });
  };

  // Picking up and trading have a key and a place each, so that one press too many costs nothing.
  const free = choices.find(({ isOffer }) => !isOffer);
  Object.assign(byId("take"), { disabled: !free?.possible, onclick: () => take(free.loot) });
  byId("take").firstChild.textContent = free?.text ?? "";
  const offers = choices.filter(({ isOffer }) => isOffer).slice(0, MOST_OFFERS);
  fill("offers", offers, () => offers.map(({ loot, text, possible }, place) => {
    const onclick = () => performance.now() - lastDeal > SECOND_THOUGHT && take(loot);
    const key = possible && !place ? [" ", element("kbd", {}, "T")] : [];
    return element("button", { disabled: !possible, onclick }, text, ...key);
  }));
}

function deal({ item, owner, price }, { id, bag }, rules) {
  if (owner && owner !== id) {
    if (!price) return { text: `This ${item} is another hero's` };
    if (!bag.includes(price)) return { text: `This ${item} costs a ${price}`, isOffer: true };
    return { text: `Trade your ${price} for the ${item}`, isOffer: true, possible: true };
  }
  if (bag.length >= rules.bag_size) return { text: "Your bag is full" };
  return { text: `${price ? "Take back" : "Pick up"} the ${item}`, possible: true };
}

function toggleMenu(item, rules, room) {
  const menu = byId("menu");
  menu.hidden = !menu.hidden && menu.item === item;
  menu.item = item;
  const drop = (price) => () => {
    if (menu.hidden) return;
    menu.hidden = true; // at once, or a double click would drop two
    room.send("Drop", { item, price });
  };
  const prices = rules.items.filter((price) => price !== item);
  menu.replaceChildren(
    element("p", {}, USES[item] ?? item),
    element("button", { onclick: drop(null) }, "Drop"),
    "or offer it for",
    element("span", {}, ...prices.flatMap((price) =>
      [element("button", { title: `Offer it for a ${price}`, onclick: drop(price) }, icon(price)), " "])),
  );
}
