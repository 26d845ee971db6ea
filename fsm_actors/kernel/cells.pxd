cimport cython

from . cimport counts, readers, scheduler, views
from .actor cimport Actor
from .mail cimport Mail
from .randomness cimport Shuffle
from .time cimport GameTime
from .views cimport Views

cdef Py_ssize_t _CELL_SIZE, _LEAST_ROOM, _ROOM_PER_OCCUPIED

@cython.final
cdef class Cell:
    cdef tuple views, adjacent
    cdef readonly object key
    cdef readonly list residents
    cdef bint blocked
    cdef list exits
    cdef object index
    cdef dict rings

    @cython.locals(low=Py_ssize_t, high=Py_ssize_t, middle=Py_ssize_t, other=Actor)
    cdef Py_ssize_t position_of(self, Actor actor)

@cython.final
cdef class MapState:
    cdef readonly object base, space, place_of
    cdef readonly dict doors, layers, updates, changes
    cdef readonly list movers
    cdef readonly long long revision
    cdef dict _flat, _cells, _booked, _ways_out
    cdef bint _is_grid
    cdef Py_ssize_t _size, _room
    cdef object _assignable, _on_change, _capacity, _seed, _updater
    cdef list _with_exits
    cdef GameTime _time
    cdef Views _views
    cdef Mail _mail

    cpdef Cell find(self, place)
    cdef Cell _cell(self, key)
    cpdef bint has_place(self, Actor actor)
    cpdef Cell cell_of(self, Actor actor)
    cdef tuple _around(self, Cell centre, radius)
    @cython.locals(actor=Actor, cell=Cell)
    cpdef drop_unused_cells(self)

    @cython.locals(cell=Cell)
    cdef list open_around(self, Actor caller, radius)
    cdef list neighbors(self, Actor caller, radius, tag)
    @cython.locals(cell=Cell, actor=Actor, count=Py_ssize_t)
    cdef Py_ssize_t count_neighbors(self, Actor caller, radius, state, tag)
    @cython.locals(cell=Cell, centre=Cell)
    cdef tuple _look_around(self, Actor caller, radius)
    cdef list occupants(self, Actor caller, place, tag)
    cdef _cover(self, Cell centre, radius)
    cdef locate(self, target)
    cdef head_for(self, Actor caller, target)
    cpdef space_leaving(self, key)

    cdef _obstacle(self, Actor actor, Cell cell, list others)
    cpdef crowding(self, Actor actor, list others)
    @cython.locals(other=Actor)
    cpdef Cell check_spawn(self, Actor actor, Actor parent=*, bint booked=*)
    cdef check_assigned(self, Actor actor)
    cpdef book(self, Actor actor)
    @cython.locals(actor=Actor)
    cdef set admit(self, list starting)

    cdef ask_to_move(self, Actor caller, place)
    cpdef set_goal(self, Actor actor, Cell goal)
    @cython.locals(at=Py_ssize_t)
    cpdef place(self, Actor actor, Cell cell)
    cdef take_off(self, Actor actor)
    cdef forget(self, Actor actor)
    @cython.locals(actor=Actor, cell=Cell, strolls=dict)
    cpdef settle(self)
    @cython.locals(old=tuple, new=tuple)
    cdef bint _stays(self, Actor actor)
    @cython.locals(actor=Actor, cell=Cell, line=list, waiting=dict)
    cdef _move(self, dict strolls)
    cdef _put_back(self, Actor actor)
    cdef _put(self, Actor actor, place)
    cdef Shuffle _shuffle(self)

    cdef _flat_layer(self, name)
    cdef _set_layer(self, name, values)
    cdef Cell _on_map(self, Actor caller, at)
    cdef read_layer(self, Actor caller, name, at)
    cpdef ask_to_change(self, Actor caller, kind, at, name, value)
    @cython.locals(actor=Actor, cell=Cell, there=double, granted=double)
    cdef _change_cells(self)
    @cython.locals(cell=Cell)
    cpdef set_doors(self, dict changed)
    @cython.locals(actor=Actor, twin=Actor, cell=Cell)
    cpdef copy_from(self, MapState origin, twins)

@cython.locals(cell=Cell, actor=Actor, each=Actor, is_plain=bint, is_shared=bint, has_tag=bint)
cdef list _views_in(tuple cells, Actor caller, tag)
