cimport cython

from ..chart.fields cimport ConfigurationFields
from . cimport counts, links, readers
from .actor cimport Actor
from .counts cimport Tally
from .nearby cimport Plane
from .readers cimport Readers

cdef frozenset ATOMS
cdef double _PLAINLY_WITHIN

cpdef tuple check_point(point, what)

@cython.final
cdef class PublicFields:
    cdef readonly tuple names
    cdef readonly object view_class
    cdef readonly bint has_position, has_node
    cdef Py_ssize_t x_at, y_at, z_at
    cdef object _get

    @cython.locals(values=tuple, old=tuple, at=Py_ssize_t, across=double, down=double, is_plain=bint)
    cdef tuple look(self, data, mask, animation, tuple shown)
    cpdef tuple read(self, data)
    cpdef tuple point(self, tuple values)
    cpdef tuple locate(self, data)
    @cython.locals(at=Py_ssize_t)
    cdef _check_immutable(self, tuple values, tuple old)

cdef tuple _flat_point(x, y)
cdef bint _is_plain(coordinate)

cdef class Views:
    cdef readonly bint is_partial
    cdef readonly dict members
    cdef readonly list pending, trackers
    cdef Plane space, newcomers
    cdef readonly Readers readers
    cdef Tally _tally

    cpdef stage(self, Actor actor, tuple latest)
    @cython.locals(last=Actor)
    cdef withdraw(self, Actor actor)
    cpdef publish(self)
    @cython.locals(actor=Actor, shown=tuple)
    cpdef show(self, dict updates)
    @cython.locals(actor=Actor)
    cdef _show_latest(self, list actors, bint were_pending)
    cdef _note_change(self, Actor actor, tuple old, tuple new)
    cdef _unlist(self, Actor actor, address)
    @cython.locals(actor=Actor)
    cpdef view_of(self, who)
    cdef Py_ssize_t count(self, state, tag)
    @cython.locals(actor=Actor, count=Py_ssize_t)
    cpdef outside_count(self, state, tag)
    cpdef list near(self, tuple centre, radius, tag, bint two_will_do=*)
    cpdef outside_view(self, Actor actor)

cdef bint _is_ahead(Actor actor)
cdef bint is_in(Actor actor, tuple shown, state)
@cython.locals(config=ConfigurationFields)
cdef tuple active_in(Actor actor, tuple shown)
cpdef tuple position_in(Actor actor, tuple shown)
@cython.locals(actor=Actor, hits=list)
cdef list views_near(Actor caller, radius, tag, at, bint only_first)
