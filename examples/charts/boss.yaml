chart: boss
description: Fights in two phases while its temper rises, and picks up where it was after a stun.
data: {hp: 20, rage: 0, x: 0.0}
public: [hp]

charts:
  melee:
    states:
      stalk: {animation: Walk, update: x += 2 * dt}
      swipe: {animation: Swipe}
    transitions:
      - {from: stalk, rate: 0.7/s, to: swipe}
      - {from: swipe, after: 500ms, to: stalk}

states:
  alive:
    parallel: true
    states:
      body:
        states:
          fighting:
            states:
              duel: {include: melee}
              enraged:
                states:
                  prowl: {animation: Run}
                  slam: {animation: Slam, postpone: Stun}
          stunned: {animation: Dizzy}
      temper:
        states:
          calm:
          furious: {enter: rage = 50}
  dead: {animation: Death, final: true}

transitions:
  - {from: fighting, on: Stun, to: stunned, suspend: true, cooldown: 5s, id: stun}
  - {from: stunned, after: 2, to: RESUME}
  - {from: duel, every: 1s, when: hp < 20, do: hp += 1}
  - {from: duel, when: rage > 0, to: enraged, animation: Roar, immediate: true}
  - {from: prowl, after: 1..2s, to: {prowl: 70, slam: 30 + rage}}
  - {from: slam, after: 800ms, to: prowl}
  - {from: calm, when: hp <= 10, to: furious, immediate: true}
  - {from: "*", on: Damage, do: hp -= event.amount}
  - {from: alive, when: hp <= 0, to: dead, immediate: true}
