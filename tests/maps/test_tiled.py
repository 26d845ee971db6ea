"""Levels from Tiled: both formats, walls, objects, mistakes and limits."""

import base64
import gzip
import importlib
import json
import math
import os
import pickle
import random
import struct
import sys
import tracemalloc
import zlib
from pathlib import Path

import attrs
import numpy as np
import pytest

from fsm_actors import ANY, Chart
from fsm_actors.maps import MapObject, load_map
from fsm_actors.simulation import Simulation

zstd = importlib.import_module(
    ("compression" if sys.version_info >= (3, 14) else "backports") + ".zstd"
)

SAMPLES = Path(__file__).parents[3] / "shared" / "maps" / "tiled"
PACKERS = {"": bytes, "zlib": zlib.compress, "gzip": gzip.compress, "zstd": zstd.compress}
GIDS = [1, 0, 0, 2, 0, 0, 3, 0, 0, 0, 0, 1]
PICTURE = "#..# ..#. ...#"
TILES = """
    <tile id="0" type="rock"><properties>
      <property name="solid" type="bool" value="true"/></properties></tile>
    <tile id="1"><properties>
      <property name="solid" type="bool" value="false"/>
      <property name="cost" type="float" value="2.5"/></properties></tile>
    <tile id="2"><properties><property name="cost" value="4"/></properties></tile>
"""


def tileset(tiles="", more=""):
    return f'<tileset firstgid="1" tilewidth="16" tileheight="16" {more}>{tiles}</tileset>'


def layer(name, gids=GIDS, more=""):
    data = f'<data encoding="csv">\n{",".join(map(str, gids))}\n</data>'
    return f'<layer name="{name}" width="4" height="3" {more}>{data}</layer>'


def things(*objects, name="Things"):
    return f'<objectgroup name="{name}">{"".join(objects)}</objectgroup>'


def tmx(*parts, **attributes):
    usual = {"orientation": "orthogonal", "width": 4, "height": 3, "tilewidth": 16}
    written = (f'{k}="{v}"' for k, v in (usual | {"tileheight": 16} | attributes).items())
    return f"<map {' '.join(written)}>{''.join(parts)}</map>"


def tmj(*layers, **fields):
    usual = {"orientation": "orthogonal", "width": 4, "height": 3, "tilewidth": 16}
    return json.dumps(usual | {"tileheight": 16, "layers": layers} | fields)


def json_layer(name="Walls", data=GIDS, **fields):
    return {"type": "tilelayer", "name": name, "width": 4, "height": 3, "data": data} | fields


def json_things(*objects):
    return {"type": "objectgroup", "name": "Things", "objects": objects}


def packed(gids, compression):
    return base64.b64encode(PACKERS[compression](struct.pack(f"<{len(gids)}I", *gids))).decode()


def picture(level):
    return " ".join("".join(".#"[wall] for wall in row) for row in level.grid.walls.T.tolist())


@pytest.fixture
def load(tmp_path):
    def load(text, files=None, **options):
        name = "level.tmj" if text[:1] == "{" else "level.tmx"
        for each, content in {name: text, **(files or {})}.items():
            (tmp_path / each).parent.mkdir(exist_ok=True)
            (tmp_path / each).write_bytes(content.encode() if isinstance(content, str) else content)
        return load_map(tmp_path / name, **options)

    return load


# Tiles.


@pytest.mark.parametrize("compression", PACKERS)
def test_every_compression_in_both_formats(load, compression):
    text = packed(GIDS, compression)
    data = f'<data encoding="base64" compression="{compression}">\n {text}\n</data>'
    assert picture(load(tmx(f'<layer name="Walls" width="4" height="3">{data}</layer>'))) == PICTURE
    as_json = json_layer(data=text, encoding="base64", compression=compression)
    assert picture(load(tmj(as_json))) == PICTURE


def test_csv_lists_and_an_element_for_each_tile(load):
    tiles = "".join(f'<tile gid="{gid}"/>' if gid else "<tile/>" for gid in GIDS)
    elements = f'<layer name="Walls" width="4" height="3"><data>{tiles}</data></layer>'
    for text in tmx(layer("Walls")), tmj(json_layer()), tmx(elements):
        assert picture(load(text)) == PICTURE


@pytest.mark.parametrize("flags", [1 << 31, 1 << 30, 1 << 29, 1 << 28, 15 << 28, -(1 << 31)])
def test_a_flipped_tile_is_the_same_tile(load, flags):
    gids = [gid + flags for gid in GIDS]
    assert picture(load(tmx(tileset(TILES), layer("Ground", gids)))) == "#... .... ...#"
    assert picture(load(tmj(json_layer(data=gids)))) == PICTURE


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", [tmx(layer("Mür")), tmj(json_layer("Mür"))], ids=["xml", "json"])
def test_files_from_windows(tmp_path, text, encoding):
    (tmp_path / "level").write_text(text + "\n", encoding, newline="\r\n")
    assert picture(load_map(str(tmp_path / "level"), walls="Mür")) == PICTURE


def test_the_doctype_of_early_versions_is_let_through(load):
    assert picture(load('<!DOCTYPE map SYSTEM "map.dtd">' + tmx(layer("Walls")))) == PICTURE


def test_offsets_of_groups_and_layers_add_up(load):
    inside = layer("Walls", more='offsetx="-3" offsety="-15"') + things('<object x="8" y="8"/>')
    level = load(tmx(f'<group offsetx="10"><group offsetx="6">{inside}</group></group>'))
    assert picture(level) == "...# .... ...."
    assert (level.objects[0].x, level.objects[0].y) == (1.5, 0.5)


def test_an_infinite_map_is_cut_to_its_tiles_and_objects(load):
    chunks = [(-2, -2, [0, 0, 0, 1]), (0, 0, [0, 1, 0, 0]), (900_000, 0, [0, 0, 0, 0])]
    data = "".join(
        f'<chunk x="{x}" y="{y}" width="2" height="2">{packed(gids, "zlib")}</chunk>'
        for x, y, gids in chunks
    )
    as_xml = tmx(
        f'<layer name="Walls"><data encoding="base64" compression="zlib">{data}</data></layer>',
        '<layer name="Empty" width="4" height="3"><data encoding="csv"/></layer>',
        things('<object x="-32" y="16"><point/></object>'),
        infinite=1,
    )
    listed = [{"x": x, "y": y, "width": 2, "height": 2, "data": gids} for x, y, gids in chunks]
    as_json = tmj(
        json_layer(data=None, chunks=listed, startx=-2, starty=-2),
        json_things({"x": -32, "y": 16, "point": True}),
        infinite=True,
    )
    for level in load(as_xml), load(as_json):
        assert (picture(level), level.origin) == (".#.. ...# ....", (-2, -1))
        assert level.objects[0].cell == (0, 2)
    assert picture(load(tmx(infinite=1))) == "."


# Walls and costs.


@pytest.mark.parametrize("name", ["walls", "WALL", "Collision Layer", "solid_2", "Obstacles"])
def test_the_usual_names_are_walls_even_if_hidden(load, name):
    assert picture(load(tmx(layer("Floor", [1] * 12), layer(name, more='visible="0"')))) == PICTURE


def test_a_map_that_says_nothing_of_walls_is_refused(load):
    with pytest.raises(ValueError, match=r"level.tmx: no walls were found.*'Mauern'.*walls=\(\)"):
        load(tmx(layer("Mauern")))
    assert not load(tmx(layer("Walls")), walls=()).grid.walls.any()


FULL, INSIDE = [1] * 12, [0, 1, 1] + [0] * 9


@pytest.mark.parametrize(
    "layers",
    [
        [layer("wall", FULL), layer("collision")],
        [layer("Blocking"), layer("Walls", [1, 1] + [0] * 10), layer("Wall tops", FULL)],
        [layer("Obstacles", [int(not gid) for gid in GIDS]), layer("Solid")],
        [f'<group name="Walls">{layer("Paint", FULL)}{layer("Collisions")}</group>'],
        [tileset('<tile id="4" type="Wall"/>'), layer("Back", [5] * 12), layer("Collision")],
        [layer("Walls"), layer("Wall shadows"), layer("Walkable", FULL)],
        [layer("Walls"), layer("Wallpaper", FULL), layer("Swallows", FULL)],
        [layer("Rocks", more='class="Collision"')],
    ],
)
def test_a_layer_that_is_named_for_collision_wins_over_scenery(load, layers):
    assert picture(load(tmx(*layers))) == PICTURE


@pytest.mark.parametrize(
    ("layers", "cause"),
    [
        ([layer("wall", FULL)], "'wall' would leave no cell open"),
        ([tileset(TILES), layer("wall", [3] * 12), layer("Ground")], "would leave no cell open"),
        ([layer("Walls"), layer("Collision", INSIDE)], "'Collision' covers nothing of 'Walls'"),
        ([layer("Walls"), things(name="Collision")], "'Collision' covers nothing of 'Walls'"),
        ([layer("Walls"), layer("Inner walls", INSIDE)], "'Inner walls' may be walls, besides"),
        ([layer("Collision"), layer("Water collision", INSIDE)], "'Water collision' may be"),
        ([layer("Map_collisions")], "'Map_collisions' may be walls"),
    ],
)
def test_walls_that_can_be_read_in_two_ways_must_be_named(load, layers, cause):
    with pytest.raises(ValueError, match=f"{cause}.*walls="):
        load(tmx(*layers))
    assert not load(tmx(*layers), walls=()).grid.walls.any()


def marked(name, value):
    return f'<properties><property name="{name}" type="bool" value="{value}"/></properties>'


TRUNK = '<objectgroup><object x="0" y="32" width="16" height="16"/></objectgroup>'
SCENERY = tileset(
    f'{TILES}<tile id="3"><image width="32" height="48"/>{TRUNK}</tile>'
    f'<tile id="4">{marked("walkable", "false")}</tile><tile id="5" type="Wall"/>'
)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ('gid="1" x="16" y="16">', ".#.. .... ...."),
        ('gid="1" x="16" y="32" width="32" height="32">', ".##. .##. ...."),
        ('gid="1" x="16" y="16">' + marked("solid", "false"), ".... .... ...."),
        ('gid="2" x="16" y="16">', ".... .... ...."),
        ('gid="2" x="16" y="16">' + marked("solid", "true"), ".#.. .... ...."),
        ('gid="4" x="16" y="48">', ".... .... .#.."),
        (f'gid="{4 + 2**31}" x="16" y="48">', ".... .... ..#."),
        (f'gid="{4 + 2**30}" x="16" y="48">', ".#.. .... ...."),
        ('gid="4" x="0" y="48" width="64" height="48">', ".... .... ##.."),
        ('gid="4" x="16" y="0" rotation="90">', ".#.. .... ...."),
        ('gid="5" x="16" y="16">', ".#.. .... ...."),
        ('gid="6" x="16" y="16">', ".#.. .... ...."),
        ('gid="6" x="16" y="16">' + marked("passable", "true"), ".... .... ...."),
        ('type="Wall" width="32" height="16">', "##.. .... ...."),
        ('name="wall 2" width="32" height="16">', "##.. .... ...."),
        ('width="32" height="16">' + marked("collides", "true"), "##.. .... ...."),
        ('type="wall_torch" width="32" height="16">', ".... .... ...."),
        ('template="rock.tx" x="32" y="32">', ".... ..#. ...."),
    ],
)
def test_an_object_that_is_solid_blocks_in_any_layer(load, written, expected):
    rock = '<template><tileset firstgid="1" source="a.tsx"/><object gid="1"/></template>'
    files = {"rock.tx": rock, "a.tsx": SCENERY}
    assert picture(load(tmx(SCENERY, things(f"<object {written}</object>")), files)) == expected


def test_objects_are_walls_by_a_name_that_is_given(load):
    text = tmx(SCENERY, things('<object gid="1" y="16"/><object gid="4" x="16" y="48"/>'))
    assert (
        picture(load(text, walls="solid")) == picture(load(text, walls="rock")) == "#... .... ...."
    )


def test_no_path_crosses_a_thin_polygon(load):
    rng = random.Random(1)
    for _ in range(40):
        bends = [(rng.uniform(20, 140), y) for y in (-8, 50, 110, 168)]
        corners = [*bends, *((x + 2, y) for x, y in reversed(bends))]
        points = " ".join(f"{x},{y}" for x, y in corners)
        fence = things(f'<object><polygon points="{points}"/></object>', name="Walls")
        grid = load(tmx(fence, width=10, height=10)).grid
        assert not grid.walls[[0, 9]].any()
        assert grid.path((0, 0), (9, 9)) is None


def test_walls_by_layers_groups_and_paths(load):
    first, last = [1] + [0] * 11, [0] * 11 + [1]
    text = tmx(
        f'<group name="Up">{layer("Rock", first)}</group>',
        f'<group name="Down"><group name="Deep">{layer("Rock", last)}</group></group>',
    )
    for walls in "Rock", ["Up", "Down"]:
        assert picture(load(text, walls=walls)) == "#... .... ...#"
    for walls in "Down", "Deep/Rock":
        assert picture(load(text, walls=walls)) == ".... .... ...#"


@pytest.mark.parametrize("walls", [None, "solid", "rock"])
def test_walls_by_a_tiles_property_or_class(load, walls):
    assert picture(load(tmx(tileset(TILES), layer("Ground")), walls=walls)) == "#... .... ...#"


def test_walls_by_a_layers_property(load):
    marked = json_layer("Trees", properties=[{"name": "collides", "type": "bool", "value": True}])
    unmarked = json_layer("Grass", [1] * 12, properties={"collides": "false"})
    assert picture(load(tmj(unmarked, marked))) == PICTURE


def test_a_tile_with_collision_shapes_is_a_wall_unless_it_says_otherwise(load):
    shapes = '<objectgroup><object width="16" height="16"/></objectgroup>'
    passable = '<properties><property name="solid" value="false"/></properties>'
    tiles = f'<tile id="1">{shapes}</tile><tile id="2">{passable}{shapes}</tile>'
    assert picture(load(tmx(tileset(tiles), layer("Ground")))) == "...# .... ...."


@pytest.mark.parametrize(
    "fields",
    [
        {"tileproperties": {"2": {"solid": "true"}, "1": {"solid": "false"}}},
        {"tileproperties": {"2": {"solid": ""}}},
        {"tileproperties": {"2": {"solid": True}}, "tilepropertytypes": {"2": {"solid": "bool"}}},
        {"tiles": {"2": {"type": "wall"}}},
        {"tiles": [{"id": 2, "class": "Wall"}]},
        {"tiles": [{"id": 2, "properties": [{"name": "isSolid", "type": "int", "value": 1}]}]},
    ],
)
def test_json_tilesets_of_every_age_inside_the_map_or_beside_one_in_xml(load, fields):
    fields = {"tilewidth": 16, "tileheight": 16} | fields
    inside = load(tmj(json_layer("Ground"), tilesets=[{"firstgid": 1} | fields]))
    link = r'<tileset firstgid="1" source="sets\a.tsj"/>'
    beside = load(tmx(link, layer("Ground")), {"sets/a.tsj": json.dumps(fields)})
    assert picture(inside) == picture(beside) == ".... ..#. ...."


def test_a_tileset_ends_where_the_next_begins(load):
    sets = [{"firstgid": 3, "source": "a.tsx"}, {"firstgid": 1, "source": "b.tsx"}]
    files = {"a.tsx": tileset(TILES), "b.tsx": tileset('<tile id="3" type="wall"/>')}
    level = load(tmj(json_layer("Ground", [1, 2, 3, 4] * 3), tilesets=sets), files)
    assert picture(level) == "..#. ..#. ..#."


def test_a_missing_tileset_matters_only_when_its_tiles_are_asked_about(load):
    text = tmx('<tileset firstgid="3" source="gone.tsx"/>', layer("Walls"))
    assert picture(load(text, walls="Walls")) == PICTURE
    for options in {}, {"walls": "solid"}, {"walls": "Walls", "costs": "cost"}:
        with pytest.raises(ValueError, match=r"no file for the tileset 'gone\.tsx'"):
            load(text, **options)
    unused = tmx('<tileset firstgid="9" source="gone.tsx"/>', layer("Walls"))
    assert picture(load(unused)) == PICTURE


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ('x="15" y="-1" width="35" height="34">', ".##. .##. ...."),
        ('x="-900" y="32" width="9000" height="900">', ".... .... ####"),
        ('x="0" y="17" width="49" height="2">', ".... ###. ...."),
        ('x="32" y="0" width="48" height="16" rotation="90">', ".#.. .#.. .#.."),
        ('x="0" y="0" width="64" height="48"><ellipse/>', ".##. #### .##."),
        ('x="0" y="0" width="64" height="16"><capsule/>', "#### .... ...."),
        ('x="0" y="0"><polygon points="0,0 50,0 0,50"/>', "###. ##.. #..."),
        ('x="0" y="1"><polygon points="0,0 64,0 64,2 0,2"/>', "#### .... ...."),
        ('x="8" y="8"><polyline points="0,0 48,0 48,32"/>', "#### ...# ...#"),
        ('x="20" y="20"><point/>', ".... .#.. ...."),
        ('x="17" y="17" width="3" height="3">', ".... .#.. ...."),
        ('x="16" y="32" gid="1">', ".... .#.. ...."),
        ('x="900" y="900" width="32" height="32">', ".... .... ...."),
    ],
)
def test_shapes_in_a_layer_of_walls_block_what_they_cover(load, shape, expected):
    text = tmx(tileset(), things(f"<object {shape}</object>", name="Collision"))
    assert picture(load(text)) == expected


def test_costs_come_from_the_topmost_tile_that_has_one(load):
    text = tmx(tileset(TILES), layer("Mud", [3] * 4 + [0] * 8), layer("Top"))
    costs = load(text, costs="cost").grid.costs
    assert costs.T.tolist() == [[4, 4, 4, 2.5], [1, 1, 4, 1], [1, 1, 1, 1]]


def test_the_grids_options_are_passed_on(load):
    options = {"wrap": True, "diagonal": False, "capacity": 2, "layers": {"gold": 3}}
    grid = load(tmx(layer("Walls")), costs={(1, 1): 5}, **options).grid
    assert (grid.wrap, grid.diagonal, grid.capacity, grid.costs[1, 1]) == (True, False, 2, 5)
    assert np.array_equal(grid.layers["gold"].values, np.full((4, 3), 3))


# Objects.


@pytest.mark.parametrize(
    ("written", "more", "place"),
    [
        ('width="16" height="16">', "", (2.5, 2.5)),
        ('width="16" height="16" rotation="90">', "", (1.5, 2.5)),
        ('width="32" height="32" rotation="-180"><ellipse/>', "", (1, 1)),
        ("><point/>", "", (2, 2)),
        ('><polyline points="-8,0 90,90"/>', "", (1.5, 2)),
        ('><polygon points="0,0 16,0 16,32 48,32 48,48 0,48"/>', "", (2.5, 3.5)),
        ('><polygon points="0,0 32,0"/>', "", (3, 2)),
        ('gid="1">', "", (2.5, 1.5)),
        ('gid="3221225473" width="16" height="32">', "", (2.5, 1)),
        ('gid="1" rotation="90">', "", (2.5, 2.5)),
        ('gid="1">', 'objectalignment="topleft"', (2.5, 2.5)),
        ('gid="1">', 'objectalignment="bottom"', (2, 1.5)),
        ('gid="2">', "", (3, 0.5)),
    ],
)
def test_an_object_is_where_the_designer_sees_it(load, written, more, place):
    tiles = tileset('<tile id="1"><image width="32" height="48" source="a.png"/></tile>', more)
    (found,) = load(
        tmx(tiles, things(f'<object x="32" y="32" {written}</object>')), walls=()
    ).objects
    assert (found.x, found.y) == place
    assert found.cell == tuple(map(math.floor, place))


def test_a_tilesets_drawing_offset_stretches_with_the_object(load):
    text = tmx(tileset('<tileoffset x="8" y="-4"/>'), things('<object gid="1" y="32" width="32"/>'))
    (found,) = load(text, walls=()).objects
    assert (found.x, found.y) == (2, 1.25)


@pytest.mark.parametrize("key", ["type", "class"])
def test_both_formats_give_the_same_object(load, key):
    as_xml = f"""
        <object id="7" name="Bob" {key}="guard" x="16" y="8" rotation="90"><properties>
          <property name="hp" type="int" value="3"/>
          <property name="speed" type="float" value="2"/>
          <property name="awake" type="bool" value="false"/>
          <property name="code" value="007"/>
          <property name="says">Halt!\nWho goes?</property>
          <property name="tint" type="color" value="#ff102030"/>
          <property name="boss" type="object" value="9"/>
          <property name="chart" type="file" value="../guard.yaml"/>
          <property name="bag" type="class" propertytype="Bag"><properties>
            <property name="gold" type="int" value="5"/></properties></property>
          <property name="keys" type="list">
            <item type="int" value="1"/><item type="list"><item value="a"/></item></property>
        </properties><polyline points="0,0 16,-16"/></object>"""
    keys = [{"type": "int", "value": 1}, {"type": "list", "value": [{"value": "a"}]}]
    typed = [
        *[("hp", "int", 3), ("speed", "float", 2), ("awake", "bool", False)],
        *[("code", "string", "007"), ("says", "string", "Halt!\nWho goes?")],
        *[("tint", "color", "#ff102030"), ("boss", "object", 9)],
        *[("chart", "file", "../guard.yaml"), ("bag", "class", {"gold": 5})],
        ("keys", "list", keys),
    ]
    as_json = {"id": 7, "name": "Bob", key: "guard", "x": 16, "y": 8, "rotation": 90} | {
        "polyline": [{"x": 0, "y": 0}, {"x": 16, "y": -16}],
        "properties": [{"name": n, "type": t, "value": v} for n, t, v in typed],
    }
    expected = MapObject(
        id=7,
        name="Bob",
        type="guard",
        layer="Things",
        x=1,
        y=1,
        width=1,
        height=2,
        rotation=90,
        shape="polyline",
        points=((1, 1), (2, 3)),
        properties={name: value for name, _, value in typed} | {"keys": (1, ("a",))},
    )
    for text in tmx(things(as_xml), tileheight=8), tmj(json_things(as_json), tileheight=8):
        (found,) = load(text, walls=()).objects
        assert found == expected
        assert [type(found.properties[name]) for name in ("hp", "speed")] == [int, float]
        assert (found.properties.get("mana"), 3 in found.properties) == (None, False)


def test_the_maps_own_properties(load):
    level = load(tmj(properties={"depth": "3", "title": "Keep"}, propertytypes={"depth": "int"}))
    assert level.properties == {"depth": 3, "title": "Keep"}


@pytest.mark.parametrize("suffix", ["tx", "tj"])
def test_an_object_overrides_its_template_which_overrides_its_tile(load, suffix):
    own = {"cost": 9, "hp": 1, "chart": "orc.yaml"}
    files = {
        "a.tsx": tileset(TILES.replace('id="1"', 'id="1" class="orc"')),
        "kinds/orc.tx": """<template><tileset firstgid="5" source="../a.tsx"/>
            <object name="Orc" gid="6" width="32" height="32" rotation="180"><properties>
              <property name="cost" type="int" value="9"/><property name="hp" type="int" value="1"/>
              <property name="chart" type="file" value="orc.yaml"/>
            </properties></object></template>""",
        "kinds/orc.tj": json.dumps(
            {
                "type": "template",
                "tileset": {"firstgid": 5, "source": "../a.tsx"},
                "object": {"name": "Orc", "gid": 6, "width": 32, "height": 32, "rotation": 180}
                | {"properties": own, "propertytypes": {"chart": "file"}},
            }
        ),
    }
    instance = {"template": f"kinds/orc.{suffix}", "x": 32, "y": 32}
    changed = instance | {"name": "Chief", "rotation": 0, "properties": {"hp": 8}}
    orc, chief = load(tmj(json_things(instance, changed)), files, walls=()).objects
    assert (orc.name, orc.type, orc.shape, orc.cell) == ("Orc", "orc", "tile", (1, 3))
    assert (chief.name, chief.type, chief.cell) == ("Chief", "orc", (3, 1))
    assert orc.properties == {"solid": False, "cost": 9, "hp": 1, "chart": "kinds/orc.yaml"}
    assert chief.properties == {**orc.properties, "hp": 8}


def project(**classes):
    types = [
        {"type": "class", "name": name, "members": members} for name, members in classes.items()
    ]
    return json.dumps({"folders": ["."], "propertyTypes": types})


def member(name, kind, value, of=""):
    return {"name": name, "type": kind, "value": value, "propertyType": of}


ROCK = project(Rock=[member("solid", "bool", True), member("cost", "float", 3)])
ROCKS = tileset(
    f'<tile id="0" type="Rock"/><tile id="1" type="Rock">{marked("solid", "false")}</tile>'
)


@pytest.mark.parametrize("place", ["", "maps", "maps/act 1"])
def test_a_tile_has_the_defaults_of_its_class_in_the_nearest_project(tmp_path, place):
    (folder := tmp_path / "maps" / "act 1").mkdir(parents=True)
    (tmp_path / "game.tiled-project").write_text(project(Rock=[]))
    (tmp_path / place / "game.tiled-project").write_text(ROCK)
    (folder / "level.tmx").write_text(tmx(ROCKS, layer("Ground")))
    level = load_map(folder / "level.tmx", costs="cost")
    assert (picture(level), level.grid.costs[3, 0]) == ("#... .... ...#", 3)


def test_projects_that_disagree_must_be_told_apart(load, tmp_path):
    text, files = tmx(ROCKS, layer("Ground")), {"a.tiled-project": ROCK, "b.tiled-project": ROCK}
    assert picture(load(text, files)) == "#... .... ...#"
    with pytest.raises(ValueError, match=r"have different classes.*project="):
        load(text, {"b.tiled-project": project(Rock=[member("solid", "bool", False)])})
    assert picture(load(text, project=tmp_path / "b.tiled-project")) == ".... .... ...."


@pytest.mark.parametrize(
    "types",
    [
        '<objecttypes><objecttype name="Rock"><property name="solid" type="bool" default="true"/>'
        "</objecttype></objecttypes>",
        json.dumps([{"name": "Rock", "properties": [member("solid", "bool", True)]}]),
    ],
)
def test_the_object_types_of_an_older_project(load, types):
    files = {"a.tiled-project": '{"objectTypesFile": "old/types"}', "old/types": types}
    assert picture(load(tmx(ROCKS, layer("Ground")), files)) == "#... .... ...#"


def test_a_class_gives_only_what_no_tile_template_or_object_does(load):
    files = {
        "game.tiled-project": project(
            Orc=[
                *(member(name, "int", 1) for name in ("hp", "armor", "speed", "level")),
                member("bag", "class", {"gold": 5}, of="Bag"),
            ],
            Bag=[member("gold", "float", 0), member("icon", "file", "art/bag.png")],
            Cave=[member("dark", "bool", True)],
        ),
        "a.tsx": tileset(
            '<tile id="0" type="Orc"><properties><property name="hp" type="int" value="10"/>'
            '<property name="armor" type="int" value="10"/></properties></tile>'
        ),
        "boss.tx": '<template><tileset firstgid="1" source="a.tsx"/><object gid="1"><properties>'
        '<property name="hp" type="int" value="500"/></properties></object></template>',
    }
    bag = {"name": "loot", "type": "class", "propertytype": "Bag", "value": {"gold": 2}}
    boss = {"template": "boss.tx", "properties": [member("level", "int", 9), bag]}
    level = load(tmj(json_things(boss), **{"class": "Cave"}), files, walls=())
    found = level.objects[0].properties
    assert found == {"hp": 500, "armor": 10, "speed": 1, "level": 9} | {
        "bag": {"gold": 5, "icon": "art/bag.png"},
        "loot": {"gold": 2, "icon": "art/bag.png"},
    }
    assert (type(found["loot"]["gold"]), level.properties) == (float, {"dark": True})


def test_a_class_cannot_hold_itself(load):
    files = {"a.tiled-project": project(Box=[member("inner", "class", {}, of="Box")])}
    with pytest.raises(ValueError, match="nested over 32"):
        load(tmx(things('<object type="Box"/>')), files)


def test_an_id_that_is_used_twice(load):
    level = load(tmx(things('<object id="5" name="a"/><object id="5" name="b" x="16"/>')), walls=())
    with pytest.raises(KeyError, match=r"The id 5 is used twice, by 'a' at \(0, 0\) and 'b'"):
        level.find(5)
    assert level.find("b").cell == (1, 0)


@attrs.define
class Guard:
    x: float
    y: float
    post: MapObject | None = None


def test_objects_can_be_spawned_mailed_and_saved(load, tmp_path):
    entry = {"x": 16, "y": 16, "width": 16, "height": 16, "properties": {"bag": {"keys": [1]}}}
    level = load(tmj(json_layer(), json_things(entry)))
    (post,) = level.objects
    chart = Chart("guard", Guard, public=("x", "y"))
    chart.add_state("idle")
    chart.add_transition(ANY, on=MapObject, do=lambda me, event: setattr(me.data, "post", event))
    chart.add_transition(ANY, on="where", do=lambda me, _: me.reply((me.cell, me.data.post)))

    def setup(world, posts=level.objects):
        world.spawn(chart, Guard(posts[0].x, posts[0].y), name="guard")

    with Simulation(setup, space=level.grid) as sim:
        sim.send("guard", post)
        assert sim.ask("guard", "where") == ((1, 1), post)
        sim.save(tmp_path / "save.json")
    with Simulation(setup, resume=tmp_path / "save.json", space=level.grid) as sim:
        assert sim.ask("guard", "where") == ((1, 1), post)
    assert {pickle.loads(pickle.dumps(post))} == {post}


# Mistakes.


def walls_with(data, **fields):
    return tmj(json_layer(data=data, **fields))


def with_property(kind, value):
    return tmj(properties=[{"name": "hp", "type": kind, "value": value}])


def nested(opening, closing, depth):
    return opening * depth + closing * depth


BASE64 = {"encoding": "base64"}
ONE_TILE = {"y": 0, "width": 1, "height": 1, "data": [1]}
WRONG = {
    "orientation is 'isometric'. Only orthogonal": tmx(orientation="isometric"),
    "orientation is 'hexagonal'": tmj(orientation="hexagonal"),
    "is empty": "",
    "neither XML nor JSON": "return {}",
    "not valid XML: .*line 1": tmx()[:-3],
    "not valid XML: unknown encoding": '<?xml version="1.0" encoding="x"?><map/>',
    "not valid JSON: .*line 1": tmj()[:-3],
    "not a Tiled map, but a tileset": tileset(),
    "not a Tiled map.$": '{"rooms": {}}',
    "'width' is missing": tmj(width=None),
    "'tilewidth' is 0, not a whole number of 1 or more": tmx(tilewidth=0),
    "layer 'Walls': its size calls for 12 tiles, but its data holds 11": walls_with(GIDS[1:]),
    "but its data holds more": tmx(layer("Walls", GIDS * 2)),
    "a tile is not a number.*'x'": tmx(layer("Walls", [*GIDS[1:], "x"])),
    "1.5 is not the number of a tile": walls_with([1.5] * 12),
    "not valid base64": walls_with("A", **BASE64),
    "encoding 'hex' is unknown": walls_with("", encoding="hex"),
    "compression 'lzma' is unknown": walls_with("AAAA", **BASE64, compression="lzma"),
    "zstd data is damaged": walls_with("A" * 16, **BASE64, compression="zstd"),
    "gzip data is cut short": walls_with(packed(GIDS, "gzip")[:-8], **BASE64, compression="gzip"),
    "layer 'Things': object 4: 'x' is 'nan'": tmx(things('<object id="4" x="nan"/>')),
    "object 0: 'x' is missing": tmj(json_things({"x": None})),
    "tile 5 is in no tileset": tmx(things('<object gid="5"/>')),
    "template 'a.tx': there is no such file": tmx(things('<object template="a.tx"/>')),
    "not a Tiled template, but a map": tmx(things('<object template="level.tmx"/>')),
    "property 'hp': 'many' is not of its type, int": with_property("int", "many"),
    "'solid' of layer 'A': 'top' is neither": tmj(json_layer("A", properties={"solid": "top"})),
    # Limits.
    "100,000 by 100,000 has over 4,194,304 cells": tmx(width=100_000, height=100_000),
    "limit of 33,554,432 tiles": walls_with("", width=10**6, height=10**6),
    r"reach from \(0, 0\) to \(90000000, 0\): A map of": tmj(
        json_layer(chunks=[ONE_TILE | {"x": x} for x in (0, 90_000_000)]), infinite=True
    ),
    "DOCTYPE> has declarations": '<!DOCTYPE map [<!ENTITY a "aa">]>' + tmx("&a;"),
    "nested over 32": tmx(nested("<group>", "</group>", 50_000)),
    "nested over 32 deep": '{"layers": ' + nested("[", "]", 200_000) + "}",
    "properties are nested over 32": with_property("list", json.loads(nested("[", "]", 40))),
    "limit of 10,000 layers": tmx("<group/>" * 10_001),
    "limit of 100,000 objects": tmx(things("<object/>" * 100_001)),
    "limit of 2,000,000 elements": tmx("<a/>" * 2_000_000),
    "shapes of its walls": tmx(
        things(f'<object><polygon points="{"0,0 9,32000 " * 2000}"/></object>', name="Walls"),
        height=2048,
    ),
    "cells under the shapes": tmx(
        things('<object><polyline points="0,0 4000000000,0"/></object>', name="Walls")
    ),
}


@pytest.mark.parametrize("cause", WRONG)
def test_an_error_names_the_file_and_the_cause(load, cause):
    with pytest.raises(ValueError, match=rf"level\.tm[xj]: .*{cause}"):
        load(WRONG[cause])


def test_wrong_arguments(load, tmp_path):
    text = tmx(tileset(TILES), layer("Walls"))
    for options, message in [
        ({"walls": "wals"}, r"walls='wals' names no layer.*Did you mean 'Walls'\?"),
        ({"walls": ["Walls", "sollid"]}, r"Did you mean 'solid'\?"),
        ({"costs": "Cost"}, r"Did you mean 'cost'\?"),
        ({"costs": "solid"}, "'solid' of tile 1 is True. Use a cost above 0"),
    ]:
        with pytest.raises(ValueError, match=message):
            load(text, **options)
    with pytest.raises(TypeError, match="walls is False"):
        load(text, walls=False)
    with pytest.raises(FileNotFoundError):
        load_map(tmp_path / "gone.tmx")


@pytest.mark.parametrize("compression", ["zlib", "gzip", "zstd"])
def test_data_is_not_unpacked_beyond_its_declared_size(load, compression):
    bomb = base64.b64encode(PACKERS[compression](bytes(20_000_000))).decode()
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="12 tiles, but its data holds more"):
            load(walls_with(bomb, **BASE64, compression=compression))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 5_000_000


def test_a_file_over_the_limit_is_refused(tmp_path):
    with (tmp_path / "huge.tmx").open("wb") as file:
        file.truncate(64 * 2**20 + 1)
    with pytest.raises(ValueError, match="limit of 67,108,864 bytes"):
        load_map(tmp_path / "huge.tmx")


def test_templates_cannot_loop_or_multiply(load):
    instance = '<object template="a.tx"/>'
    with pytest.raises(ValueError, match=r"template 'a\.tx': it uses a template itself"):
        load(tmx(things(instance)), {"a.tx": f"<template>{instance}</template>"})
    large = f'<template><object><polygon points="{"1,1 " * 20_000}"/></object></template>'
    with pytest.raises(ValueError, match="limit of 2,000,000 elements, properties and points"):
        load(tmx(things(instance * 1000)), {"a.tx": large})


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="this system has no named pipes")
def test_a_link_to_a_pipe_is_not_opened(load, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ValueError, match="no such file"):
        load(tmx(things('<object template="pipe"/>')))


@pytest.mark.filterwarnings("ignore:.*walls")
def test_any_field_may_be_wrong_without_a_crash(load):
    def slots(tree):
        for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield tree, key
            if isinstance(value, dict | list):
                yield from slots(value)

    properties = [{"name": "solid", "type": "list", "value": [{"type": "int", "value": 1}]}]
    shapes = json_things(
        {"gid": 1, "x": 1, "y": 1, "rotation": 5, "properties": properties, "template": ""},
        {"polygon": [{"x": 0, "y": 0}, {"x": 9, "y": 40}, {"x": 30, "y": 2}]},
        {"capsule": True, "width": 5, "height": 40},
    )
    group = {"type": "group", "name": "Walls", "offsetx": 1, "layers": [shapes]}
    tiles = {"firstgid": 1, "source": "", "tiles": [{"id": 0, "properties": {"solid": 1}}]}
    chunked = json_layer("A", data=None, chunks=[ONE_TILE | {"x": 0}])
    text = tmj(group, json_layer(), chunked, tilesets=[tiles], infinite=True)
    junk = [None, True, -1, 0, 0.5, 5e-324, 2**32, 10**400, math.inf, "", "x\0", [], [[]], {"a": 1}]
    rng, refusals = random.Random(1), []
    for _ in range(600):
        tree = json.loads(text)
        holder, key = rng.choice(list(slots(tree)))
        holder[key] = rng.choice(junk)
        try:
            load(json.dumps(tree))
        except ValueError as error:
            refusals.append(str(error))
    assert 100 < len(refusals) < 600
    assert all("level.tmj: " in message for message in refusals)


# Maps from elsewhere.


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="the rs-tiled maps are not beside the checkout")
class TestSamples:
    def test_every_orthogonal_map_loads(self):
        paths = sorted(SAMPLES.rglob("*.tmx"))
        assert len(paths) >= 26
        for path in paths:
            if b'orientation="orthogonal"' in path.read_bytes():
                assert load_map(path, walls=()).grid.open_cells()
                try:
                    assert load_map(path).grid.open_cells()
                except ValueError as refusal:
                    assert "no walls were found" in str(refusal)  # noqa: PT017
            else:
                with pytest.raises(ValueError, match="Only orthogonal"):
                    load_map(path)

    @pytest.mark.parametrize("kind", ["", "_external", "_gzip", "_zlib", "_zstandard"])
    def test_one_map_in_every_encoding(self, kind):
        plain = load_map(SAMPLES / "tiled_csv.tmx", walls="Tile Layer 1")
        other = load_map(SAMPLES / f"tiled_base64{kind}.tmx", walls="Tile Layer 1")
        assert plain.grid.walls.any()
        assert (picture(other), other.objects) == (picture(plain), plain.objects)

    def test_templates_and_nested_lists(self):
        figures = load_map(SAMPLES / "templates" / "example.tmx").objects
        assert [each.properties["playable"] for each in figures] == [True, False, False, False]
        assert (figures[1].type, figures[1].cell) == ("simple_figure", (43, 68))
        level = load_map(SAMPLES / "tiled_object_nested_list_property.tmx", walls=())
        items = level.objects[0].properties["list property"]
        assert items[:4] == (4, 3, True, (False, True, (False, True)))
        assert items[4][0]["list"][0] == {"member_1": "test", "member_2": 10}


def test_objects_are_found_by_name_or_id_and_a_route_gives_cells(tmp_path):
    (path := tmp_path / "yard.tmx").write_text("""
    <map orientation="orthogonal" width="4" height="2" tilewidth="8" tileheight="8"><objectgroup>
      <object id="1" name="route" x="4" y="4"><polyline points="0,0 24,8"/></object>
      <object id="2" name="gem" x="20" y="4"><point/></object>
      <object id="3" name="gem" x="4" y="12"><point/></object>
    </objectgroup></map>""")
    level = load_map(path, walls=())
    assert level.find("route").cells == ((0, 0), (3, 1))
    assert level.grid.path(level.find("route"), level.find(2)) == ((0, 0), (1, 0), (2, 0))
    for name, message in (
        ("gem", r"\[2, 3\] are all named"),
        ("rout", "'route'"),
        (9, "no object 9"),
    ):
        with pytest.raises(KeyError, match=message):
            level.find(name)
