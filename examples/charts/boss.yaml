chart: boss
description: Fights with its body while its temper rises, and picks up where it was after a stun.
data: {hp: 20, rage: 0, x: 0.0}
public: [hp]

states:
  alive:
    parallel: true
    states:
      body:
        states:
          fighting:
            states:
              stalk: {animation: Walk, update: x += 2 * dt}
              swipe: {animation: Swipe}
              slam: {animation: Slam, postpone: Stun}
              resume: {history: shallow}
          stunned: {animation: Dizzy}
      temper:
        states:
          calm:
          furious: {enter: rage = 50}
  dead: {animation: Death, final: true}

transitions:
  - {from: stalk, after: 1..2s, to: {swipe: 70, slam: 30 + rage}}
  - {from: [swipe, slam], after: 800ms, to: stalk}
  - {from: fighting, on: Stun, to: stunned, cooldown: 5s}
  - {from: stunned, after: 2, to: resume}
  - {from: calm, when: hp <= 10, to: furious, immediate: true}
  - {from: "*", on: Damage, do: hp -= event.amount}
  - {from: alive, when: hp <= 0, to: dead, immediate: true}
