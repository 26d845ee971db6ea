// All that lies over the picture: who is in sight, the bag, and what can be picked up.

import { icon } from "./sprites.js";

const USES = {
  sword: "The sword doubles your blows.",
  shield: "The shield halves your wounds.",
  potion: "A potion heals you.",
  gem: "A gem is good for trading.",
  crown: "The ogre's crown. You have won it!",
};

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

export function showPanels({ actors, you, rules }, send) {
  const hero = actors.get(you);
  const heroes = [hero, ...[...actors.values()].filter((actor) => actor.nick && actor !== hero)];
  const max = rules.full_hp.hero;
  fill("heroes", heroes.map(({ nick, hp }) => [nick, hp]), () => heroes.map(({ id, nick, hp }) =>
    element("li", { className: id === you ? "you" : "" },
      element("bdi", {}, nick),
      element("meter", { max, value: hp, low: 0.3 * max, high: 0.6 * max, optimum: max }))));

  fill("bag", hero.bag, () => {
    byId("menu").hidden = true;
    return Array.from({ length: rules.bag_size }, (_, slot) => {
      const item = hero.bag[slot];
      if (!item) return element("button", { disabled: true, ariaLabel: "Empty" });
      return element("button", { title: USES[item], onclick: () => toggleMenu(item, rules, send) }, icon(item));
    });
  });
  byId("drink").disabled = !hero.bag.includes("potion") || hero.hp === max;

  const distance = (actor) => Math.hypot(actor.x - hero.x, actor.y - hero.y);
  const near = [...actors.values()].filter((actor) => actor.item && distance(actor) <= rules.reach);
  const deals = near.sort((a, b) => distance(a) - distance(b)).map((loot) => ({ loot, ...deal(loot, hero, rules) }));
  const best = hero.hp && (deals.find(({ possible }) => possible) ?? deals[0]);
  const take = Object.assign(byId("take"), { hidden: !best, disabled: !best?.possible });
  if (!best) return;
  take.firstChild.textContent = best.text;
  take.onclick = () => send({ type: "take", loot: best.loot.id });
}

function deal({ item, owner, price }, { id, bag }, rules) {
  if (owner && owner !== id) {
    if (!price) return { text: `This ${item} is another hero's pay` };
    if (!bag.includes(price)) return { text: `This ${item} costs a ${price}` };
    return { text: `Trade your ${price} for the ${item}`, possible: true };
  }
  if (bag.length >= rules.bag_size) return { text: "Your bag is full" };
  return { text: `${price ? "Take back" : "Pick up"} the ${item}`, possible: true };
}

function toggleMenu(item, rules, send) {
  const menu = byId("menu");
  menu.hidden = !menu.hidden && menu.item === item;
  menu.item = item;
  const drop = (price) => () => send({ type: "drop", item, price });
  const prices = rules.items.filter((price) => price !== item);
  menu.replaceChildren(
    element("p", {}, USES[item] ?? item),
    element("button", { onclick: drop(null) }, "Drop"),
    "or offer it for",
    element("span", {}, ...prices.flatMap((price) =>
      [element("button", { title: `Offer it for a ${price}`, onclick: drop(price) }, icon(price)), " "])),
  );
}
