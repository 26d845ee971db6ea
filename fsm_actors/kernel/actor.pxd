cimport cython

from ..chart.fields cimport NodeFields, RouteFields
from . cimport context, steps
from .cells cimport Cell
from .machine cimport Machine
from .randomness cimport Stream, uint128
from .scheduler cimport Batch
from .views cimport PublicFields
from .world cimport WorldState

cdef object _new_tuple, Unhandled, DeadLetter

cdef class Actor(Machine):
    cdef uint128 number
    cdef readonly WorldState world
    cdef readonly PublicFields shows
    cdef readonly tuple shown, tags, lane, spawn_state, restart_times
    cdef readonly object id, name, cached_view, alarm, own_on_error, spawn_data, parent, founder
    cdef readonly object spawn_count
    cdef readonly Cell cell
    cdef readonly Batch batch
    cdef readonly dict waiting
    cdef readonly bint awake, stop_requested, stopped
    cdef unsigned int task_count

    cpdef prepare(self, data, tuple state)
    cdef start(self, double now)
    cdef _announce(self, parent)
    cdef _enter(self, double now)
    cdef receive(self, event, sender, ask, double now)
    cdef tick(self, dt, double now)
    cpdef stop(self, reason, double now)
    cpdef end_turn(self)
    cdef update_view(self)
    cpdef view(self)
    @cython.locals(values=tuple, head=tuple)
    cdef view_of(self, tuple shown)
    cpdef Stream generator(self)
    cpdef report(self, kind, field)
    cpdef moved(self, RouteFields route, cause)
    cdef _record(self, kind, tuple fields)
    cpdef check_data(self)
    cdef _bounce(self, event, ask)
    cdef _retire(self, bint quietly=*)
