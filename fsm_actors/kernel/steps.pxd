cimport cython

from ..chart.fields cimport DispatchFields, NodeFields, RowFields
from . cimport search, timers, transitions
from .machine cimport Letter, Machine, Visit
from .search cimport Move

cdef double inf
cdef int _MOST_STEPS, _TRAIL
cdef object _START, _CHANGE_STATE

@cython.locals(root=NodeFields)
cpdef start(Machine machine, tuple states)
cpdef enter_new_states(Machine machine, tuple nodes)
cpdef handle(Machine machine, event, sender, asker)
cpdef change_state(Machine machine, NodeFields target)
@cython.locals(visit=Visit)
cpdef tick(Machine machine, double now, dt)
cdef take_moment(Machine machine)
@cython.locals(moves=list)
cpdef take_phase(Machine machine, tuple rows)
cpdef review(Machine machine)
cdef finish_tick(Machine machine, long long began, bint only_timers)
cdef _end_step(Machine machine)
cpdef double wake_time(Machine machine)
@cython.locals(row=RowFields, due=double, opens=double)
cdef double next_moment(Machine machine, double since, bint has_moved)
@cython.locals(row=RowFields, opens=double)
cdef double _first_of(Machine machine, double wake)
@cython.locals(visit=Visit)
cpdef stop(Machine machine, reason)
cpdef abort(Machine machine, error)
cpdef forget_step(Machine machine)
@cython.locals(steps=int, letter=Letter, owner=Visit, moves=list)
cpdef settle(Machine machine, bint events=*)
cdef _take_and_settle(Machine machine, list moves)
cdef _take_request(Machine machine, NodeFields target)

cdef DispatchFields _dispatch(Machine machine, event)
@cython.locals(row=RowFields, dispatch=DispatchFields, owner=Py_ssize_t, reacted=bint)
cdef _deliver(Machine machine, event, Letter raised)
@cython.locals(moves=list)
cdef bint _offer(Machine machine, DispatchFields dispatch, Letter letter, bint reacted)
@cython.locals(letter=Letter)
cdef bint _offer_again(Machine machine, backlog)
cdef _close_letter(Machine machine)
cdef _deliver_scheduled(Machine machine, agenda)

@cython.locals(clocked=bint)
cdef _poll(Machine machine, long long began, bint only_timers)
@cython.locals(candidate=tuple, due=double, _=Py_ssize_t)
cdef _fire_clocks(Machine machine)
@cython.locals(node=NodeFields)
cdef list _still_to_poll(Machine machine, rows, long long began)
@cython.locals(row=RowFields, visit=Visit, due=double)
cdef list _ring_timers(Machine machine, long long began, bint clocked)
@cython.locals(row=RowFields)
cdef _ring(Machine machine, tuple candidate, Visit visit)
