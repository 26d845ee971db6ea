cimport cython

from . cimport scheduler
from .actor cimport Actor
from .inbox cimport Input
from .randomness cimport Shuffle, uint128
from .scheduler cimport Batch, Tick
from .world cimport WorldState

cdef Py_ssize_t MAX_MAIL_PER_ACTOR

@cython.final
cdef class Turns:
    cdef WorldState _world
    cdef Batch _batch
    cdef Shuffle _shuffle
    cdef list _line
    cdef set _born
    cdef Actor _present
    cdef Py_ssize_t _steps, _most_mail

    @cython.locals(actor=Actor)
    cdef run(self, Tick tick)
    cpdef uint128 _rank(self, Actor actor)
    @cython.locals(allowed=Py_ssize_t, has_news=bint, letters=list)
    cdef _commit(self)
    @cython.locals(child=Input)
    cdef _start_children(self)
    @cython.locals(actor=Actor, is_woken=bint)
    cdef _deliver(self, list letters)
    cdef bint _is_still_to_come(self, Actor actor)
    cdef _next_step(self)
