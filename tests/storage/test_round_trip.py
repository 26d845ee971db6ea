"""The rule of saves, on random classes and values.

Whatever saves, loads, and is equal in type, value and sharing. Anything else is refused by name.
"""

import random

import pytest
from random_values import Generator, Holder, picture

from fsm_actors import Chart, open_world
from fsm_actors.values.copier import Copier
from fsm_actors.values.immutable import find_mutable
from fsm_actors.values.plain import is_plain

CASES = 30

chart = Chart("holder", Holder)
chart.add_state("holding")


def cases(seed, spoil):
    for number in range(CASES):
        generator = Generator(random.Random(seed * CASES + number), spoil)
        yield generator, Holder([generator.value() for _ in range(4)])


@pytest.mark.parametrize("spoil", [False, True])
@pytest.mark.parametrize("seed", range(3))
async def test_a_value_comes_back_the_same_or_is_refused_by_name(seed, spoil, tmp_path):
    path = tmp_path / "world.json"
    for generator, data in cases(seed, spoil):
        async with open_world(paused=True) as world:
            world.spawn(chart, data, name="it")
            if generator.spoilt:
                with pytest.raises(TypeError, match=r"In actor .* data\.value\[\d\]"):
                    await world.save(path)
                continue
            expected = picture(data)  # with the copies that spawning made
            await world.save(path)
            digest = world.digest()
        assert picture(data) == expected  # Saving changed nothing.
        options = {"charts": [chart], "classes": generator.classes, "paused": True}
        async with open_world(restore=path, **options) as world:
            assert picture(world["it"].data) == expected
            assert world.digest() == digest


@pytest.mark.parametrize("seed", range(3))
def test_a_fork_keeps_all_that_a_save_does(seed):
    for _, data in cases(seed, spoil=False):
        assert picture(Copier().copy(data)) == picture(data)


def test_what_may_be_mail_may_be_saved():
    mail = [v for _, data in cases(9, spoil=False) for v in data.value if not find_mutable(v)]
    assert len(mail) > CASES
    assert all(map(is_plain, mail))
