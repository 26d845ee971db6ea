"""The demo's battle in a plain pygame loop, with a quick-save that is a fork.

Click to smite the nearest fighter. S saves, and L goes back to the save. Needs pygame-ce.
"""

import pygame

from fsm_actors import Damage, World
from fsm_actors.demo import arena
from fsm_actors.simulation import Simulation

FIGHTERS = 60
SCALE = 9  # pixels to a unit of the arena
COLORS = {"red": "tomato", "blue": "deepskyblue"}


def draw(screen: pygame.Surface, font: pygame.font.Font, world: World) -> None:
    screen.fill("gray12")
    for ref in world.actors():
        fighter = ref.data
        place = fighter.x * SCALE, fighter.y * SCALE
        pygame.draw.circle(screen, COLORS[fighter.team], place, 3 + fighter.hp / 3)
        if ref.state == "attack":
            pygame.draw.circle(screen, "gold", place, 11, width=1)
    caption = f"{world.now:.1f} s    click: smite    S: save    L: load"
    screen.blit(font.render(caption, True, "white"), (10, 10))
    pygame.display.flip()


def main() -> None:
    pygame.init()
    screen = pygame.display.set_mode([side * SCALE for side in arena.arena_size(FIGHTERS)])
    font, clock = pygame.font.Font(size=24), pygame.time.Clock()
    game = Simulation(arena, {"actors": FIGHTERS}, seed=1, every=0)  # keeps no rows of metrics
    saved = game.fork()
    while not pygame.event.peek(pygame.QUIT):
        for event in pygame.event.get(exclude=pygame.QUIT):
            if event.type == pygame.MOUSEBUTTONDOWN:
                for view in game.world.nearby(3, at=[axis / SCALE for axis in event.pos])[:1]:
                    game.send(view.id, Damage(arena.FULL_HP))
            elif event.type == pygame.KEYDOWN and event.key == pygame.K_s:
                saved = game.fork()
            elif event.type == pygame.KEYDOWN and event.key == pygame.K_l:
                game = saved.fork()
        game.step()
        draw(screen, font, game.world)
        clock.tick(game.world.tick_rate)
    game.close()
    pygame.quit()


if __name__ == "__main__":
    main()
