cimport cython

from .actor cimport Actor
from .nearby cimport Plane

cdef frozenset ATOMS
cdef double _PLAINLY_WITHIN

cpdef tuple check_point(point, what)

@cython.final
cdef class PublicFields:
    cdef readonly tuple names
    cdef readonly object view_class
    cdef readonly bint has_position, has_node
    cdef object _get
    cdef list _axes
    cdef Py_ssize_t _x, _y

    @cython.locals(values=tuple, old=tuple, at=Py_ssize_t)
    cdef tuple look(self, data, mask, animation, tuple shown)
    @cython.locals(values=tuple)
    cpdef tuple read(self, data)
    cpdef tuple locate(self, data)
    cdef tuple _values(self, data)
    cdef tuple _point(self, tuple values)
    @cython.locals(at=Py_ssize_t, is_new=bint)
    cdef _check_changed(self, tuple values, tuple old)

@cython.locals(across=double, down=double)
cdef tuple _flat_point(x, y)

cdef class Views:
    cdef readonly bint is_partial
    cdef readonly dict members, pending
    cdef readonly list trackers
    cdef Plane space, newcomers

    cdef note_newcomer(self, Actor actor, tuple shown)
    cpdef publish(self)
    @cython.locals(actor=Actor, shown=tuple, tracker=dict)
    cpdef show(self, dict updates)
    cdef _unlist(self, Actor actor, address)
    cpdef tuple latest(self, Actor actor)
    @cython.locals(actor=Actor)
    cpdef view_of(self, who)
    cpdef list near(self, tuple centre, radius, tag, bint two_will_do=*)
    cpdef outside_view(self, Actor actor)

@cython.locals(actor=Actor, hits=list)
cdef list views_near(Actor caller, radius, tag, at, bint only_first)
