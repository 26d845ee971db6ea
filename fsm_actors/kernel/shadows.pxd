cimport cython

from .actor cimport Actor
from .cells cimport MapState
from .machine cimport Visit, flag
from .randomness cimport Stream, uint128
from .world cimport WorldState

cdef int _SLOTS, _MAPPING, _ITEMS
cdef frozenset ATOMS, _MAPPINGS, _WAITING
cdef object _UNSET

@cython.final
cdef class Patches:
    cdef readonly dict columns
    cdef readonly list generators
    cdef object encode
    cdef dict _time_paths

    @cython.locals(column=list)
    cdef add(self, Actor actor, tuple path, tree)
    @cython.locals(paths=list)
    cdef list time_paths(self, names, node)
    cdef tree_of(self, value)

@cython.final
cdef class Holder:
    cdef int kind
    cdef object owner, instance, cls
    cdef tuple keys, path
    cdef list values

@cython.final
cdef class Shadow:
    cdef list _holders, _visits
    cdef uint128 _random
    cdef long long _serial, _lenders, _links
    cdef flag _has_references, _is_opaque, _is_shown
    cdef readonly flag is_settled
    cdef object _agenda, _animation, _children, _names, _seat
    cdef dict _cooldowns
    cdef tuple _tasks

    cdef _follow(self, value, tree, tuple path, set seen)
    @cython.locals(holder=Holder, first=Py_ssize_t)
    cdef _follow_attributes(self, owner, tree, tuple path, set seen)
    @cython.locals(at=Py_ssize_t)
    cdef _hold(self, int kind, owner, tuple keys, list values, tree, tuple path, set seen)
    @cython.locals(holder=Holder, stream=Stream, high=size_t, low=size_t)
    cdef bint compare(self, Actor actor, Patches patches) except -1
    @cython.locals(at=Py_ssize_t, values=list)
    cdef bint _compare_values(self, Actor actor, Holder holder, Patches patches) except -1
    cdef bint _patch(self, Actor actor, Holder holder, Py_ssize_t at, new, Patches patches) except -1
    @cython.locals(at=Py_ssize_t, visit=Visit, finished=bint)
    cdef bint _compare_machine(self, Actor actor, Patches patches) except -1
    @cython.locals(at=Py_ssize_t, part=Py_ssize_t, old=tuple, new=tuple, paths=list)
    cdef _patch_times(self, Actor actor, Visit visit, tuple deadlines, tuple clocks, Patches patches)

@cython.locals(actor=Actor, each=Actor, shadow=Shadow, touched=list)
cpdef list find_changes(WorldState world, dict shadows, bint has_ticked, Patches patches)
@cython.locals(places=MapState)
cdef bint _is_settled(Actor actor) except -1
@cython.locals(number=double)
cdef bint _is_scalar(value) except -1
cdef bint _is_constant(value, set seen) except -1
