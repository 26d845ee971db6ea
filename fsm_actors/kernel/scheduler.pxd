cimport cython

from ..chart.fields cimport RowFields
from . cimport steps, timers
from .actor cimport Actor
from .machine cimport Visit
from .randomness cimport Shuffle, uint128
from .time cimport Calendar, GameTime

cdef double inf, _LAST_TICK
cdef object heappop, heappush

@cython.final
cdef class Tick:
    cdef double before, now
    cdef object dt  # as hooks get it
    cdef object phase
    cdef bint is_first
    cdef list mail

@cython.final
cdef class Batch:
    cdef readonly Py_ssize_t size
    cdef Py_ssize_t lanes_added
    cdef dict awake, lanes, phased

@cython.final
cdef class Scheduler:
    cdef GameTime _time
    cdef double _batch_size
    cdef object _order
    cdef dict _with_room, _busy
    cdef Calendar _alarms
    cdef list _moments
    cdef readonly Py_ssize_t batch_count
    cdef readonly object profile

    @cython.locals(batch=Batch)
    cpdef count_awake(self)
    @cython.locals(batch=Batch)
    cdef list in_lanes(self)
    @cython.locals(batch=Batch)
    cpdef Batch add(self, Actor actor)
    @cython.locals(actor=Actor, twin=Actor)
    cpdef add_copies(self, twins)
    cdef remove(self, Actor actor)
    @cython.locals(lane=tuple, until=double, since=double, alarm=cython.longlong)
    cdef plan_rest(self, Actor actor, bint is_stuck)
    cdef _wake_once(self, Actor actor)
    cdef _set_alarm(self, Actor actor, long long tick)
    cdef _set_moment(self, Actor actor, double due)
    cdef _line_up(self, Actor actor)
    @cython.locals(was_busy=bint)
    cdef _put(self, Actor actor, bint awake, tuple lane)
    @cython.locals(actor=Actor, batch=Batch, job=Tick, jobs=dict, letter=tuple)
    cdef dict tick_jobs(self, list mail, phase)
    cdef run_tick(self, Batch batch, Tick tick)
    @cython.locals(actor=Actor, awake=tuple)
    cdef run_all(self, Batch batch, Tick tick)
    cdef run_turn(self, Actor actor, Tick tick)
    @cython.locals(entry=tuple)
    cdef double first_moment(self)
    cdef list pop_moment(self, double due)
    cdef run_moment(self, Actor actor)
    @cython.locals(actor=Actor)
    cdef deliver(self, list mail, double now)

@cython.locals(due=double, actor=Actor)
cdef bint _is_live(tuple entry)
cdef bint has_turn(Actor actor, Tick tick)
@cython.locals(actor=Actor, actors=list, is_listed=bint)
cdef list actors_for(Batch batch, Tick tick)
@cython.locals(
    actor=Actor, other=Actor, rank=uint128, others_rank=uint128, size=size_t, at=size_t
)
cdef list in_order(list actors, Shuffle shuffle)
@cython.locals(row=RowFields, until=double, opens=double, has_work=bint)
cdef double _lane_holds_until(Actor actor)
@cython.locals(row=RowFields, home=Visit, asked=tuple, owner=Py_ssize_t)
cdef tuple _make_lane(Actor actor)
@cython.locals(actor=Actor, rows=tuple)
cdef _run_lanes(lanes, double now, dt)
@cython.locals(row=RowFields, owner=Py_ssize_t, earlier=Py_ssize_t)
cdef bint _ask(Actor actor, tuple rows)
