cimport cython

from . cimport scheduler, timers
from .actor cimport Actor
from .inbox cimport Input
from .mail cimport Mail
from .randomness cimport Shuffle, uint128
from .readers cimport Readers
from .scheduler cimport Batch, Tick
from .time cimport GameTime
from .world cimport WorldState

cdef Py_ssize_t _PER_ACTOR, _GRACE
cdef double _STANDSTILL

@cython.final
cdef class Turns:
    cdef WorldState _world
    cdef Batch _batch
    cdef Tick _tick
    cdef Shuffle _shuffle
    cdef list _line
    cdef set _born
    cdef Actor _present
    cdef object _chains
    cdef Py_ssize_t _most

    cdef run(self)
    @cython.locals(actor=Actor)
    cdef _take_turns(self)
    @cython.locals(
        world=WorldState, time=GameTime, actor=Actor, actors=list, excess=dict, span=double,
        until=double, due=double, left=Py_ssize_t,
    )
    cdef _take_moments(self)
    cpdef uint128 _rank(self, Actor actor)
    @cython.locals(
        world=WorldState, mail=Mail, readers=Readers, allowed=Py_ssize_t, has_news=bint, letters=list
    )
    cdef _commit(self)
    @cython.locals(child=Input)
    cdef _start_children(self)
    @cython.locals(actor=Actor)
    cdef _deliver(self, list letters)
