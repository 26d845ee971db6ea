cimport cython

from ..chart.fields cimport NodeFields, RouteFields
from . cimport context, readers, steps
from .cells cimport Cell
from .links cimport Ties
from .machine cimport Machine, flag
from .randomness cimport Stream, uint128
from .scheduler cimport Batch
from .views cimport PublicFields
from .world cimport WorldState

cdef double inf
cdef object _new_tuple, Unhandled, DeadLetter

@cython.final
cdef class Extras:
    cdef readonly object name, on_error, spawn_data, founder, spawn_count, task_count
    cdef readonly tuple restart_times
    cdef readonly dict lenders, waiting

cdef Extras _NO_EXTRAS
cdef tuple _PLAIN_BIRTH

cdef class Actor(Machine):
    # Those that every turn reads come first, so that they share the processor's cache lines.
    cdef readonly WorldState world
    cdef readonly PublicFields shows
    cdef readonly tuple shown, latest, lane, tags
    cdef readonly Cell cell, goal
    cdef readonly object cached_view, id
    cdef readonly flag awake, has_moved, in_line, stop_requested, stopped, touched
    cdef int slot
    cdef readonly Batch batch
    cdef readonly Extras extras
    cdef uint128 number
    cdef long long alarm
    cdef double due
    cdef readonly Ties ties
    cdef tuple birth

    cdef Extras own_extras(self)
    cpdef bint is_child(self)
    cpdef bint is_newcomer(self)
    cpdef touch(self)
    cpdef prepare(self, data, tuple state)
    cdef start(self, double now)
    cdef _announce(self, parent)
    cdef _enter(self, double now)
    cdef receive(self, event, sender, ask, double now)
    cdef _review(self, double now)
    cdef tick(self, dt, double now)
    cdef take_phase(self, phase, double now)
    cdef take_moment(self, double now)
    cpdef stop(self, reason, double now)
    cpdef end_turn(self)
    cdef update_view(self)
    cdef tuple first_look(self)
    cpdef view(self)
    @cython.locals(values=tuple, head=tuple)
    cdef view_of(self, tuple shown)
    cpdef Stream generator(self)
    cpdef report(self, kind, field)
    cpdef moved(self, RouteFields route, cause)
    cdef _record(self, kind, tuple fields)
    cpdef check_data(self)
    cdef follow(self, list topics)
    cdef bint is_exact(self)
    cpdef bint has_old_rules(self)
    cdef send(self, to, event)
    cdef _bounce(self, event, ask)
    cdef _retire(self, bint quietly=*)
